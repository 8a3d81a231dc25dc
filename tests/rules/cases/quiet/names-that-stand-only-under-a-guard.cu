// matrix.macros.EXTRA = [false, true]

#define FIELD(n) int field_##n;
FIELD(width)
struct Pair { int a, b; };
int f(Pair pair) {
#ifdef EXTRA
  auto [lone_first, lone_second] = pair;
  auto twice = [](Pair lone_pair) { return lone_pair.a; };
  if (lone_first) goto lone_label;
  field_width = twice(pair) + lone_second;
  lone_label:
#endif
  return 0;
}

// matrix.macros.EXTRA = [false, true]

#ifdef EXTRA
int first, second, third, fourth, fifth, sixth;
#endif
struct Pair { int a, b; };
int f(Pair pair) {
  auto [first, b] = pair;
  int c = 0, second = b;
  enum { third = 3 };
  auto add = [fourth = 1](Pair &fifth) { return fourth + fifth.a; };
  for (const Pair *sixth = &pair; sixth; sixth = nullptr) c += sixth->a;
  return first + second + third + add(pair) + c;
}

// matrix.macros.EXTRA = [false, true]
// build.flags = ["-Werror=all-warnings"]
// compiler says: never referenced

int f() {
  int spare = 1; // expect: unused when not EXTRA
#ifdef EXTRA
  return spare;
#endif
  return 0;
}

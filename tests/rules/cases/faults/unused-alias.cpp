// matrix.macros.EXTRA = [false, true]
// build.sources = ["*.cpp"]
// build.flags = ["-Xcompiler=-Wall,-Werror"]

int f() {
  using wide = long; // expect: unused when not EXTRA
#ifdef EXTRA
  return wide(1);
#endif
  return 0;
}

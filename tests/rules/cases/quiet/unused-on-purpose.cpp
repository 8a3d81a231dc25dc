// matrix.macros.EXTRA = [false, true]
// build.sources = ["*.cpp"]
// build.flags = ["-Xcompiler=-Wall,-Werror"]

struct Lock { Lock(); };
int f() {
  [[maybe_unused]] int n = 1;
  Lock lock;
#ifdef EXTRA
  (void)lock;
  return n;
#endif
  return 0;
}

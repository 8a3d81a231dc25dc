// matrix.macros.EXTRA = [false, true]
// build.sources = ["*.cpp"]
// build.flags = ["-Xcompiler=-Wall,-Werror"]

static int one() { return 1; } // expect: unused when not EXTRA
#ifdef EXTRA
int f() { return one(); }
#endif

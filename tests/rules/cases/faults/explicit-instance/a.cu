// matrix.macros.EXTRA = [false, true]
// build.link = "shared"

template <int N> void run();
void f() { run<8>(); } // expect: undefined-symbol when not EXTRA

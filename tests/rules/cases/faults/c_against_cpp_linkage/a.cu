// matrix.macros.PLAIN = [false, true]
// build.link = "shared"
#ifdef PLAIN
extern "C"
#endif
int width();
int area() { return width() * 2; } // expect: undefined-symbol when PLAIN

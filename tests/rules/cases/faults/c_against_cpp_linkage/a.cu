// matrix.macros.PLAIN = [false, true]
// build.link = "shared"
#ifdef PLAIN
extern "C"
#endif
int tile_span();
int area() { return tile_span() * 2; } // expect: undefined-symbol when PLAIN

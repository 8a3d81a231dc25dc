// matrix.macros.EXTRA = [false, true]
// build.sources = ["*.cpp"]
// compiler says: was not declared
// not predicted: no configuration declares the name

#ifdef EXTRA
int f() { return gone(); } // expect: undeclared when EXTRA
#endif

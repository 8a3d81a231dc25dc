// matrix.macros.EXTRA = [false, true]

int size();
#ifdef EXTRA
long size(); // expect: conflicting-declaration when EXTRA
#endif

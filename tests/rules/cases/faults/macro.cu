// matrix.macros.EXTRA = [false, true]

#ifdef EXTRA
#define LANES 32
#endif
int lanes = LANES; // expect: undeclared when not EXTRA

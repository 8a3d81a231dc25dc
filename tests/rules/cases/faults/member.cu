// matrix.macros.EXTRA = [false, true]

struct S {
#ifdef EXTRA
  int voxels;
#endif
};
int f(S *s) { return s->voxels; } // expect: undeclared when not EXTRA

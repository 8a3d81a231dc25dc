// matrix.macros.EXTRA = [false, true]

int x;
#endif // expect: unbalanced

// matrix.macros.EXTRA = [false, true]

struct pool {};
void f() {
  pool a;
#ifdef EXTRA
  old_pool b; // expect: undeclared when EXTRA
#endif
}

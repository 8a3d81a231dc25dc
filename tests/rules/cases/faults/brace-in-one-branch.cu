// matrix.macros.EXTRA = [false, true]
// compiler says: expected

void f(int x) {
  if (x) {
#ifdef EXTRA
  }
#endif
}
void g() {} // expect: unbalanced when not EXTRA

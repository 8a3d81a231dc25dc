// matrix.macros.EXTRA = [false, true]
// matrix.linker = ["bfd", "lld", "mold"]
// build.link = "shared"
// compiler says: scale
// not predicted: the template argument is a type

template <class T> void scale(T *);
void run(float *x, double *y) {
  scale<float>(x);
  scale<double>(y); // expect: undefined-symbol when not EXTRA
}

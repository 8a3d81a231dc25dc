template <class T> void scale(T *) {}
template void scale(float *);
#ifdef EXTRA
template void scale(double *);
#endif

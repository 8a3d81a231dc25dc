#ifdef EXTRA
void far() {}
#endif

// PoCL's own rint takes longer than its exp. From 2^23 on floats are whole, so adding that rounds.
{% for n in ("", 2, 4, 8, 16) %}

__attribute__((overloadable)) float{{ n }} rint_by_adding(float{{ n }} x) {
  return fabs(x) < 0x1p23f ? copysign(fabs(x) + 0x1p23f - 0x1p23f, x) : x;
}
#ifdef cl_khr_fp64
__attribute__((overloadable)) double{{ n }} rint_by_adding(double{{ n }} x) { return rint(x); }
#endif
{% endfor %}

#undef rint
#define rint rint_by_adding

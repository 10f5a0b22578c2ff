// erf, and the exp that it needs, without branches or tables. Some drivers' own take twice as long or more.
{% for n in ("", 2, 4, 8, 16) %}

// Cody and Waite's reduction by multiples of log 2, then Taylor's series.
__attribute__((overloadable)) float{{ n }} lean_exp(float{{ n }} x) {
  x = x < -104.0f ? -104.0f : x > 89.0f ? 89.0f : x;
  const float{{ n }} twos = rint(x * M_LOG2E_F), r = x - twos * 0.693359375f + twos * 2.12194440e-4f;
  const float{{ n }} high = 1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f + r * (1 / 5040.0f)));
  const float{{ n }} near_one = 1 + (r + r * r * (0.5f + r * (1 / 6.0f + r * high)));
  const int{{ n }} all = convert_int{{ n }}(twos), some = all >> 1;  // One factor might be out of range.
  return near_one * as_float{{ n }}(some + 127 << 23) * as_float{{ n }}(all - some + 127 << 23);
}

// Taylor's series near zero, and elsewhere 7.1.26 of Abramowitz and Stegun.
__attribute__((overloadable)) float{{ n }} lean_erf(float{{ n }} x) {
  const float{{ n }} s = x * x, t = 1 / (1 + 0.3275911f * fabs(x));
  const float{{ n }} near = 1 + s * (-1 / 3.0f + s * (1 / 10.0f + s * (-1 / 42.0f + s * (1 / 216.0f - s * (1 / 1320.0f)))));
  const float{{ n }} far = t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
  return s < 0.25f ? x * M_2_SQRTPI_F * near : copysign(1 - far * lean_exp(-s), x);
}

#ifdef cl_khr_fp64
__attribute__((overloadable)) double{{ n }} lean_exp(double{{ n }} x) { return exp(x); }
__attribute__((overloadable)) double{{ n }} lean_erf(double{{ n }} x) { return erf(x); }
#endif
{% endfor %}

#undef erf
#define erf lean_erf

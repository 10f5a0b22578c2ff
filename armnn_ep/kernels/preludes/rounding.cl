// Correct rounding for drivers whose quotients may be 2.5 ulp off, and whose square roots 3.
// A step of Newton's method comes within one ulp, where fma gives the residual exactly (Markstein).
// The residuals then choose between the two floats on either side.
{% for n in ("", 2, 4, 8, 16) %}

float{{ n }} exact_quotient_float{{ n }}(float{{ n }} guess, float{{ n }} a, float{{ n }} b) {
  const float{{ n }} near = guess + fma(-guess, b, a) / b, rest = fma(-near, b, a);
  const float{{ n }} other = as_float{{ n }}(as_int{{ n }}(near) + ((as_int{{ n }}(rest) ^ as_int{{ n }}(a)) >> 31 | 1));
  const float{{ n }} best = fabs(fma(-other, b, a)) < fabs(rest) ? other : near;
  return isnormal(best) ? best : guess;
}

float{{ n }} exact_root_float{{ n }}(float{{ n }} guess, float{{ n }} x) {
  const float{{ n }} near = guess + fma(-guess, guess, x) / (2 * guess);
  const float{{ n }} below = as_float{{ n }}(as_int{{ n }}(near) - 1), above = as_float{{ n }}(as_int{{ n }}(near) + 1);
  const float{{ n }} best = fma(-near, above, x) > 0 ? above : fma(-near, below, x) <= 0 ? below : near;
  return isnormal(best) && x > 0x1p-78f ? best : guess;  // Below that, residuals may be flushed to zero.
}
{% endfor %}

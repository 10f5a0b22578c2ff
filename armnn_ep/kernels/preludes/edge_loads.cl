// Vector loads that may reach past either end of a buffer of `count` floats. Such lanes are zero.

{% for width in (2, 4, 8, 16) %}
__attribute__((noinline)) float{{ width }} load_lanes{{ width }}(global const float *buffer, int start, int count) {
  float lanes[{{ width }}];
  for (int lane = 0; lane < {{ width }}; ++lane) lanes[lane] = (uint)(start + lane) < (uint)count ? buffer[start + lane] : 0;
  return vload{{ width }}(0, lanes);
}

float{{ width }} load_at_edge{{ width }}(global const float *buffer, int start, int count) {
  return start >= 0 && start <= count - {{ width }} ? vload{{ width }}(0, buffer + start) : load_lanes{{ width }}(buffer, start, count);
}
{% endfor %}

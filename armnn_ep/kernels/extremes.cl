int2 extremes = 0;
if (get_local_id(0) == 0) group_extremes[0] = group_extremes[1] = 0;
barrier(CLK_LOCAL_MEM_FENCE);
{{ body }}
atomic_max(group_extremes, extremes.x);
atomic_max(group_extremes + 1, extremes.y);
barrier(CLK_LOCAL_MEM_FENCE);
if (get_local_id(0) == 0) {
  atomic_max((global int *){{ buffer }}, group_extremes[0]);
  atomic_max((global int *){{ buffer }} + 1, group_extremes[1]);
}

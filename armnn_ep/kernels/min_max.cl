int2 min_max = 0;
if (get_local_id(0) == 0) group_min_max[0] = group_min_max[1] = 0;
barrier(CLK_LOCAL_MEM_FENCE);
{{ body }}
atomic_max(group_min_max, min_max.x);
atomic_max(group_min_max + 1, min_max.y);
barrier(CLK_LOCAL_MEM_FENCE);
if (get_local_id(0) == 0) {
  atomic_max((global int *){{ buffer }}, group_min_max[0]);
  atomic_max((global int *){{ buffer }} + 1, group_min_max[1]);
}

# usage: jq --slurp --arg job ID --from-file job-total.jq FILE...
# A job's counts, summed over the lines of all its nodes. A sum is exact only if each part is.
def total: if any(. == null) then null else add end;

map(select(.kind == "job" and .slurm_job == $job))
| if length == 0 then error("these files have no total of job \($job); a node writes it some seconds after the job ends") else . end
| length as $lines
| map(.readings[]) | group_by([.event, .mode])[]
| (length == $lines) as $is_everywhere
| {
    event: .[0].event,
    mode: .[0].mode,
    state: (if all(.count == null) then "waiting" elif $is_everywhere and all(.state == "exact") then "exact" else "estimated" end),
    count: (map(.count) | add),
    low: (map(.low) | add),
    high: (if $is_everywhere then map(.high) | total else null end),
    lines: length
  }

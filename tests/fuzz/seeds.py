"""Writes each target's first inputs below the given directory, and prints the targets' names.

An input that once found a fault belongs here too.
"""

import hashlib
import json
import struct
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))
from rig.protocol import framed, make_set, pb

N_PROCESSORS = 9

SPECS = [
    "cycles, instructions:uk",
    "{branches,branch-misses}:u,r1c2:k",
    "cpu/event=0xc2,umask=1,cmask=2,inv,edge/u",
    "cpu/config=0x1b7,config1=0x10001,any/",
    "cycles/picnum=1/,L1-dcache-load-misses",
    "amd_l3/event=4,umask=0xff/,cpu_atom/cycles/,msr/tsc/",
    "PAPI_tot_ins,inst_retired.any_p,cpu/offcore_rsp=1,event=0xb7,umask=1/",
    "slots,topdown-retiring,cpu/event=0xd6,umask=2,offmodule_rsp=1,eq/,OFFCORE_RESPONSE:request=A:response=B.C:u",
    "g{cpu/event=0x51,period=3,name='a:b,/'/kH,r5300c0:pp}:WG,sched:sched_*,PAPI_L1_DCM:D",
    "skx::UOPS_ISSUED:ANY:c=1:i:u=1,FP_ARITH:SCALAR_DOUBLE:0x2:e,perf::PERF_COUNT_SW_PAGE_FAULTS:mg=n",
]

MAP_FILES = [
    "Genuine" + "+" * 40 + ",v1,.,core\n",
    "Family-model,Version,Filename,EventType\n(Genuine|Authentic)[A-Za-z]+-[[:digit:]]+-[0-9A-F]+,v1,.,core\n",
    "# perfmon\r\nGenuineIntel-6-97,V1,/table.json,hybridcore,0x20,0x1,Atom\r\n"
    "GenuineIntel-6-55-[0-4],V1,/table.json,core\r\n",
]

TABLE = [
    {"EventName": "a.b", "EventCode": "0xc2", "UMask": "0x1", "Counter": "0,1", "CounterHTOff": "0,1,2,3,4,5,6,7"},
    {"EventName": "c", "EventCode": "0xB7, 0xBB", "UMask": "1", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001"},
    {"EventName": "d", "Counter": "Fixed counter 1", "UMask": "2", "AnyThread": "1", "SampleAfterValue": "2000003"},
    {"EventName": "e", "EventCode": "4", "Unit": "L3PMC", "CounterMask": "2", "Invert": "1", "ScaleUnit": "64Bytes"},
    {"EventName": "o:request=a:response=b", "EventCode": "0x2a", "UMask": "1", "MSRIndex": "0x3E0", "MSRValue": "1"},
    {"ArchStdEvent": "a.b", "BriefDescription": "f", "PublicDescription": "g", "PEBS": "2", "EdgeDetect": "1"},
    {"MetricName": "m", "MetricExpr": "a.b / c", "MetricGroup": "x;y", "ScaleUnit": "100%"},
]

METRICS = [
    r"100 * (branch\-misses / branches) - 1e3 % 7",
    "(a.b + cpu@c.d\\,cmask\\=1@ / 2 if #smt_on else min(e:k, max(f, 0.5))) / duration_time",
    "d_ratio(a, source_count(b)) if has_event(c) & (d > 0.1 | e < 2 ^ f) else -strcmp_cpuid_str(0x410fd493) * TSC",
]

PENTIUM_SPECS = [
    "pic0=inst_retired,pic1=cpu_clk_unhalted,sys,nouser1,umask0=0xf,cmask1=010,inv0,noedge,int,pc1",
    "pic0=data_read,pic1=0x16,sys0,nouser,noedge1,pc",
]

PIC_SPECS = [
    "pic0=cycles,pic3=0xc2,umask3=0x1,sys,nouser0,noedge",
    "cycles,PAPI_tot_ins,page-faults,cmask=2,anythr0,int",
]

CONFIGS = [
    "\ufeff[daemon]\r\nsocket = /run/a.sock ; b\r\nstate-dir=/run/a\r\n  BACKEND = msr\r\nreserve = 0x1 # c",
    "[daemon]\ndevice-root = /dev/cpu\nevent-tables =\nmax-connections = 1\nmax-bindings = 2\nmax-requests = 3\n",
    "[everyone]\nallow =\n[user root]\nallow = kernel, cpus any-task\n[group 0]\nallow = all\n[user x]\nallow = none\n",
]


def sessions():
    """request.c describes the form."""
    one = pb.BindingId(binding=1)
    terms = [pb.Attribute(name="event", value=0xC4), pb.Attribute(name="inv", value=1, bare=True)]
    crowd = make_set("{cycles,instructions:k}," + ",".join(f"r{code:x}:u" for code in range(0xC0, 0xC9)))
    binds = [
        pb.Bind(set=crowd, cpus=pb.Cpus(), breakdown=pb.BY_CPU),
        pb.Bind(set=crowd, cpus=pb.Cpus(cpus=[0]), dry_run=True),
        pb.Bind(set=make_set([pb.Request(pmu="cpu", attributes=terms)]), cpus=pb.Cpus(cpus=[0]), disabled=True),
        pb.Bind(set=make_set("cycles"), process=1, inherit=True, on_exec=True),
        pb.Bind(set=make_set("cycles"), thread=1, direct=True, overflow=pb.Overflow(period=1, signal=28)),
        pb.Bind(set=make_set("cycles"), cgroup=1),
    ]
    uses = [{name: one} for name in ["enable", "sample", "more_rows", "explain", "disable"]]
    uses += [{"status": pb.Page(cursor=cursor)} for cursor in [0, 1 << 31]]
    uses += [{"restart": pb.Restart(binding=1, period=1)}, {"release": one}]
    questions = [{"describe": pb.Empty()}, {"list": pb.List(pattern="cyc")}, {"list": pb.List(metrics=True, cursor=1)}]
    opens = [{"open": pb.Open(counter=pb.Counter(type=4, config=0xC0), cpu=0, leader=leader)} for leader in [0, 1]]
    for calls in [questions, opens, *([{"bind": bind}, *uses] for bind in binds)]:
        for head in [b"\xff\x00", b"\x09\x01", b"\x01\x02"]:
            yield head + b"\xff\xfe".join(pb.Call(id=1, **call).SerializeToString() for call in calls)
    yield b"\xff\x80" + framed(pb.Call(hello=pb.Hello(version=1, features=["direct"]))) + framed(pb.Call(sample=one))


def counters():
    """open.c describes the form."""
    user_only, inherit, pinned = 1 << 5, 1 << 1, 1 << 2
    own_thread, cpu, release, status = 0, 1, 4, 7

    def step(action, binding=0, kind=0, config=0, flags=0):
        return bytes([action, binding]) + struct.pack("IIQQQQQ", kind, 0, config, 0, 0, 0xF, flags).ljust(128, b"\0")

    group = step(own_thread, 0, 0, 1, user_only | pinned) + step(own_thread, 1, 4, 0x5300C4, user_only)
    others = step(own_thread, 0, 1, 2, inherit) + step(cpu, 0, 3, 0x10002) + step(own_thread, 0, 4, 0x20003C)
    uses = b"".join(step(action, 1) for action in range(status, release - 1, -1))
    for head in [b"\xff\x00", b"\x41\x01", b"\x4d\x02", b"\x01\x00"]:
        yield from [head + group + uses, head + others + step(own_thread, 0, 1, 9) + step(cpu, 0, 0, 4 << 32)]


def for_each_processor(texts):
    return [bytes([processor]) + text.encode() for processor in range(N_PROCESSORS) for text in texts]


SEEDS = {
    "request": list(sessions()),
    "open": list(counters()),
    "config": [text.encode() for text in CONFIGS],
    "metric": [text.encode() for text in METRICS],
    "pentium": for_each_processor(PENTIUM_SPECS),
    "pic_spec": for_each_processor(PIC_SPECS),
    "spec": for_each_processor(SPECS),
    "tables": for_each_processor([f"{map_file}\0{json.dumps(TABLE)}" for map_file in MAP_FILES]),
}

for target, seeds in SEEDS.items():
    corpus = Path(sys.argv[1], target)
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    print(target)

"""Small traces with the quirks of real ones."""

import contextlib
import json
import sqlite3
import struct

EPOCH = 1_700_000_000_123_456_789  # a double cannot hold it
MARKUP = '</script><img src=x onerror="document.title=`hacked`"><!--'


def database(path, **tables):
    """Each table is its columns in one string, and then its rows."""
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA page_size = 512")  # as a seed for the fuzzer, it should be mostly data
        for name, (columns, *rows) in tables.items():
            connection.execute(f"CREATE TABLE {name} ({', '.join(columns.split())})")
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns.split()))})", rows)
    return path


def minimal_nvprof(path, kernels=True, markers=()):
    """Only the columns that PyTorch's reader asks for. The later range comes first."""
    return database(
        path,
        StringTable=["_id_ value", (0, ""), (1, "aten::add"), (2, "aten::mm"), (3, "add_kernel"), (4, "_Z6matmulPfi")],
        CUPTI_ACTIVITY_KIND_MARKER=[
            "id name timestamp",
            (2, 2, 6000),
            (2, 0, 9000),
            (1, 1, 1000),
            (1, 0, 5000),
            *markers,
        ],
        CUPTI_ACTIVITY_KIND_RUNTIME=[
            "_id_ cbid start end correlationId",
            (1, 211, 1500, 1550, 10),
            (2, 211, 6500, 6550, 11),
        ],
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL=[
            "correlationId start end name",
            *([(10, 1600, 1700, 3), (11, 6600, 6900, 4)] if kernels else []),
        ],
    )


def nvprof(path):
    """Nested ranges on one thread, a range on another, three kinds of launch, and a kernel without any."""
    main, worker = (struct.pack("<IIi", 77, thread, 0) for thread in (0xEADC3740, 5))
    signed_main = 0xEADC3740 - 2**32
    kernel = "start end deviceId streamId correlationId name"
    return database(
        path,
        StringTable=["_id_ value", *enumerate(["-- null --", "outer", "inner", "worker", "_Z4fillIfEvPT_", "gemm"])],
        CUPTI_ACTIVITY_KIND_MARKER=[
            "flags timestamp id objectId name",
            *((2, EPOCH, 1, main, 1), (2, EPOCH + 100, 2, main, 2), (4, EPOCH + 500, 2, main, 0)),
            *((4, EPOCH + 1000, 1, main, 0), (2, EPOCH + 150, 3, worker, 3), (4, EPOCH + 450, 3, worker, 0)),
            *((1, EPOCH + 10, 4, main, 1), (2, EPOCH + 2000, 5, main, 1), (4, EPOCH + 5, 6, main, 0)),
        ],
        CUPTI_ACTIVITY_KIND_RUNTIME=[
            "cbid start end processId threadId correlationId",
            (13, EPOCH + 200, EPOCH + 210, 77, signed_main, 1),
            (272, EPOCH + 600, EPOCH + 610, 77, signed_main, 2),
        ],
        CUPTI_ACTIVITY_KIND_DRIVER=[
            "cbid start end processId threadId correlationId",
            (307, EPOCH + 300, EPOCH + 310, 77, 5, 3),
        ],
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL=[
            kernel,
            *((EPOCH + 3000, EPOCH + 3001, 0, 7, 1, 4), (EPOCH + 3100, EPOCH + 3120, 0, 7, 2, 5)),
            (EPOCH + 3101, EPOCH + 3401, 1, 7, 2, 5),
        ],
        CUPTI_ACTIVITY_KIND_KERNEL=[
            kernel,
            (EPOCH + 4000, EPOCH + 8000, 0, 7, 3, 5),
            (EPOCH + 9000, EPOCH + 59000, 0, 7, 99, 5),
        ],
        CUPTI_ACTIVITY_KIND_MEMCPY=["copyKind start end correlationId", (2, EPOCH + 60000, EPOCH + 60005, 50)],
    )


def nsight(path, ranges=True, session_start=EPOCH):
    """Two processes whose correlation ids collide, and a call with two rows."""
    first, second = (1 << 48 | process << 24 for process in (10, 20))
    nvtx = [
        "start end eventType text textId globalTid",
        *((0, None, 75, "domain", None, first + 1), (10, 90, 59, "forward", None, first + 1)),
        *((10, 90, 60, None, 4, second + 1), (95, None, 59, "unfinished", None, first + 1)),
    ]
    return database(
        path,
        StringIds=[
            "id value",
            (1, "saxpy(float *)"),
            (2, "cudaLaunchKernel"),
            (3, "cudaLaunchKernel_v7000"),
            (4, "backward"),
        ],
        TARGET_INFO_SESSION_START_TIME=["utcEpochNs", (session_start,)],
        CUPTI_ACTIVITY_KIND_RUNTIME=[
            "start end globalTid correlationId nameId",
            *((21, 29, first + 1, 5, 3), (20, 30, first + 1, 5, 2), (40, 50, second + 1, 5, 2)),
        ],
        CUPTI_ACTIVITY_KIND_KERNEL=[
            "start end deviceId streamId correlationId globalPid demangledName",
            *((100, 130, 0, 7, 5, first, 1), (200, 240, 1, 7, 5, second, 1)),
        ],
        CUPTI_ACTIVITY_KIND_GRAPH_TRACE=[
            "start end deviceId streamId correlationId globalPid",
            (300, 400, 0, 7, 6, first),
        ],
        **({"NVTX_EVENTS": nvtx} if ranges else {}),
    )


def ascend_database(path):
    """The operator and its launch are on different threads."""
    main, queue = 9 << 32 | 9, 9 << 32 | 12
    strings = ["aclnnAdd_Add", "Add", "AI_VECTOR_CORE", '"4,8;4,8"', "FLOAT16;FLOAT16", '"4,8"', "FLOAT16", "aten::add"]
    return database(
        path,
        STRING_IDS=[
            "id value",
            *enumerate([*strings, "launch", "aiv_mte2_ratio", "aiv_vec_ratio", "EVENT_WAIT", "hcom"]),
        ],
        COMPUTE_TASK_INFO=[
            "globalTaskId name opType taskType inputShapes inputDataTypes outputShapes outputDataTypes",
            (1, 0, 1, 2, 3, 4, 5, 6),
        ],
        TASK=[
            "startNs endNs deviceId connectionId globalTaskId streamId taskType",
            *((EPOCH + 500, EPOCH + 750, 0, 33, 1, 2, 2), (EPOCH + 800, EPOCH + 820, 0, 34, 2, 2, 11)),
        ],
        TASK_PMU_INFO=["globalTaskId name value", (1, 9, 0.875), (1, 10, 0.25)],
        CANN_API=["startNs endNs globalTid connectionId name", (EPOCH + 300, EPOCH + 350, queue, 33, 8)],
        PYTORCH_API=[
            "startNs endNs globalTid connectionId name type",
            *((str(EPOCH), str(EPOCH + 100), main, 0, 7, 50001), (str(EPOCH + 5), str(EPOCH + 9), main, 1, 8, 50002)),
        ],
        CONNECTION_IDS=["id connectionId", (0, 33), (1, 900)],
        COMMUNICATION_OP=["opName startNs endNs connectionId", (12, EPOCH + 900, EPOCH + 990, 35)],
        RANK_DEVICE_MAP=["rankId deviceId", (3, 0)],
    )


def event(category, name, start, duration, pid=1, tid=1, **arguments):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": pid,
        "tid": tid,
        "ts": start,
        "dur": duration,
        "args": arguments,
    }


def chrome(path, events, **members):
    path.write_text(json.dumps({"schemaVersion": 1, **members, "traceEvents": events}, indent=1))
    return path


def kernels(path, *timed_names, **members):
    """Kernels one after the other, each a name and microseconds."""
    events, start = [], 0
    for name, duration in timed_names:
        events.append(event("kernel", name, start, duration, pid=0, tid=7))
        start += duration + 1
    return chrome(path, events, **members)


def kineto(path):
    shapes = {"Input Dims": [[8, 4], [4, 2]], "Input type": ["float", "float"]}
    events = [
        event("kernel", "sgemm", 50.5, 2.25, pid=0, tid=7, correlation=1),
        event("user_annotation", "step", 0, 40),
        event("cpu_op", "aten::mm", 1, 10, **shapes),
        event("cuda_runtime", "cudaLaunchKernel", 2, 1, correlation=1),
        event("cpu_op", "other thread", 19, 5, tid=2),
        event("cuda_driver", "cuLaunchKernel", 20, 1, correlation=2),
        event("kernel", "triton_poi_fused", 60, 1, pid=0, tid=7, correlation=2),
        event("gpu_memcpy", "Memcpy HtoD", 70, 3, pid=0, tid=7),
        event("Trace", "PyTorch Profiler (0)", 0, 80, pid="Spans", tid="PyTorch Profiler"),
        {"ph": "M", "name": "process_labels", "pid": 0, "tid": 0, "args": {"labels": "GPU 0"}},
    ]
    return chrome(path, events, baseTimeNanoseconds=EPOCH, distributedInfo={"rank": 5, "ranks": [[0, 1], "]"]})


def ascend_timeline(path):
    def plain(name, start, duration, pid, **arguments):
        return {"ph": "X", "name": name, "pid": pid, "tid": 3, "ts": start, "dur": duration, "args": arguments}

    def arrow(category, pid, tid, start):
        ends = (("s", pid, tid, start), ("f", 800, 3, "1704161511422904.204"))
        return [{"ph": ph, "cat": category, "id": 2**60, "pid": p, "tid": t, "ts": ts} for ph, p, t, ts in ends]

    events = [
        event("cpu_op", "aten::add", "1704161511420306.491", 13.08),
        plain("AscendCL@aclnnAdd", "1704161511420400.001", 12.77012757357446, 40, connection_id=7),
        plain(
            "aclnnAdd_Add", "1704161511422904.204", 188.14802169799805, 800, connection_id=8, **{"Task Type": "AI_CORE"}
        ),
        plain("EVENT_WAIT", "1704161511423904.204", 5, 800, **{"Task Type": "EVENT_WAIT"}),
        plain("Computing", "1704161511422904.204", 188.148, 900),
        *arrow("async_npu", 1, 1, "1704161511420306.491"),
        *arrow("HostToDevice", 40, 3, "1704161511420405"),
        *(
            {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
            for pid, name in ((800, "Ascend Hardware"), (40, "CANN"))
        ),
    ]
    path.write_text(json.dumps(events))
    return path


KERNEL_DETAILS = '''\
Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes,Input Data Types,Output Shapes,\
Output Data Types,aic_mac_ratio,aiv_mte2_ratio
2,MatMul1,MatMul,AI_CORE,"1736413971558972.912\t",185.504,"""16,32;32,8""",DT_BF16;DT_BF16,"""16,8""",DT_BF16,0.824,0
N/A,hcom_broadcast__445_0,hcom_broadcast_,HCCL,1736413971559972.5,1308.68,N/A,N/A,N/A,N/A,N/A,N/A
2,Cast7,Cast,AI_VECTOR_CORE,1736413971569972,1.0005,"""64""",FLOAT,"""64""",FLOAT16,0,0.5
'''


def kernel_details(path):
    path.write_text(KERNEL_DETAILS)
    return path


def op_summary(path):
    headings = "Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us)"
    path.write_text(KERNEL_DETAILS.replace("Name,Type,Accelerator Core,Start Time(us),Duration(us)", headings))
    return path


def recording(path):
    detail = {"core": "fused", "input_shapes": "8,8", "bytes": 512, "operations": 64, "counters": {"vec_ratio": 0.5}}
    peaks = {"operations_per_second": 1e10, "bytes_per_second": {"100": 4e10, "1000": 1e10}}
    events = [
        event("kernel", "autofused_add_0a1b2c", 0, 1, detail=detail),
        event("kernel", "mm", 2, 1, detail={"bytes": 300}),
    ]
    path.write_text(json.dumps({"axfuse": {"peaks": peaks}, "traceEvents": events}))
    return path


EVERY_FORMAT = (nvprof, nsight, ascend_database, kineto, ascend_timeline, kernel_details, op_summary, recording)

if __name__ == "__main__":
    import sys
    from pathlib import Path

    for write in EVERY_FORMAT:
        write(Path(sys.argv[1], write.__name__))

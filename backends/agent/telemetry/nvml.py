"""One GPU's readings through NVML, on any driver from 418 on. Every call here may block."""

import contextlib
import ctypes
import re
from typing import Any, Callable, List, Optional, Tuple

import pynvml

from ..core.processes import key_of, may_signal
from ..protocol.host import GpuReading, GpuUser

NOT_SUPPORTED = 3
NO_PERMISSION, INSUFFICIENT_SIZE, NOT_LOADED, NO_LIBRARY, LOST, MISMATCH, UNKNOWN = 4, 7, 9, 12, 15, 18, 999
LOSSES = {
    LOST: "it has fallen off the bus; look for Xid in dmesg, then reboot",
    UNKNOWN: "the driver reports an unknown error; look for Xid in dmesg",
}
REASONS = {
    NO_PERMISSION: "no permission: this user or session may not use it",
    NOT_LOADED: "the NVIDIA driver is not loaded",
    MISMATCH: "driver mismatch: the NVIDIA library and kernel module differ; reboot the host",
    **{code: "GPU lost: " + why for code, why in LOSSES.items()},
}
THROTTLES = ((0x4, "power cap"), (0x8, "slowdown"), (0x60, "thermal"), (0x80, "power brake"))
NOT_AVAILABLE = 2**64 - 1
INTEGRATED = re.compile(r"\b(?:GB10|Orin|Thor|Xavier|Tegra|nvgpu)\b")


class NvmlFault(Exception):
    """The driver or a whole card cannot be read."""

    def __init__(self, error: Exception) -> None:
        self.code: int = getattr(error, "value", None) or 0
        super().__init__(REASONS.get(self.code) or "NVML failed: {}".format(error))


class ProcessV1(ctypes.Structure):
    _fields_ = [("pid", ctypes.c_uint), ("memory", ctypes.c_ulonglong)]


class ProcessV2(ctypes.Structure):
    _fields_ = [*ProcessV1._fields_, ("gpu_instance", ctypes.c_uint), ("compute_instance", ctypes.c_uint)]


def _optional(call: Callable[[], Any]) -> Any:
    try:
        return call()
    # A missing symbol can raise an error that is no NVMLError, and WSL has given names that are not UTF-8.
    except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError, AttributeError, UnicodeDecodeError):
        return None


def start() -> Tuple[int, Optional[str]]:
    """The number of GPUs and the driver's version. A machine with no NVIDIA library has neither."""
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)  # Compiling pynvml took 12 MB, which would never be returned.
    try:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetCount(), _optional(pynvml.nvmlSystemGetDriverVersion)
    except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError) as error:
        if getattr(error, "value", None) == NO_LIBRARY:
            return 0, None
        raise NvmlFault(error) from None


def _processes(handle: Any, kind: str) -> Optional[List[GpuUser]]:
    # Never _v3, which is all that pynvml calls: old drivers lack it, and early 535 changed its record.
    for suffix, record in (("_v2", ProcessV2), ("", ProcessV1)):
        call = getattr(pynvml.nvmlLib, "nvmlDeviceGet{}RunningProcesses{}".format(kind, suffix), None)
        if call is None:
            continue
        count = ctypes.c_uint(32)
        for _ in range(3):
            records = (record * count.value)()
            status = call(handle, ctypes.byref(count), records)
            if status == 0:
                return [
                    {
                        "pid": each.pid,
                        "memory": None if each.memory == NOT_AVAILABLE else each.memory,
                        "graphics": kind == "Graphics",
                    }
                    for each in records[: count.value]
                ]
            if status != INSUFFICIENT_SIZE:
                break
            count.value += 8
        break
    return None


def _exists(pid: int) -> bool:
    # /proc can be mounted so as to hide other users' processes, which a signal still finds.
    return 0 < pid < 2**31 and bool(key_of(pid) or not may_signal(pid))


def _stranded(memory: Any, processes: Optional[List[GpuUser]]) -> Optional[int]:
    """The memory in use that no live process accounts for."""
    if processes is None or memory is None:
        return None
    gone = [each for each in processes if not _exists(each["pid"])]
    stranded: int = sum(each["memory"] or 0 for each in gone)
    if any(each["memory"] is None for each in processes if each not in gone):
        return stranded or None
    # Drivers keep some for themselves, and a process may allocate between the two calls.
    unlisted = memory.used - sum(each["memory"] or 0 for each in processes)
    return stranded + (unlisted if unlisted > max(2**30, memory.total / 10) else 0)


def _shares_memory(handle: Any, name: Optional[str]) -> bool:
    """Some drivers give such a card figures, which mislead. One that is only denied them has its own."""
    try:
        pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError as error:
        if error.value == NOT_SUPPORTED:
            return True
    return bool(INTEGRATED.search(name or ""))


def supported_cuda() -> Optional[str]:
    number = _optional(pynvml.nvmlSystemGetCudaDriverVersion)
    return "{}.{}".format(number // 1000, number % 1000 // 10) if number else None


def capability(index: int) -> Optional[str]:
    pair = _optional(
        lambda: pynvml.nvmlDeviceGetCudaComputeCapability(pynvml.nvmlDeviceGetHandleByIndex(index))
    )
    return "{}.{}".format(*pair) if pair else None


def read(index: int, known: GpuReading) -> Tuple[GpuReading, GpuReading]:
    """What is still to be shown if the card is lost, and its present figures."""
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        raise NvmlFault(error) from None

    def get(name: str, *args: object) -> Any:
        return _optional(lambda: getattr(pynvml, "nvmlDeviceGet" + name)(handle, *args))

    def first(name: str, older: str, *args: object) -> Any:
        value = get(name, *args)
        return get(older, *args) if value is None else value

    def watts(name: str) -> Optional[float]:
        milliwatts = get(name)
        return None if milliwatts is None else milliwatts / 1000

    try:
        utilization = pynvml.nvmlDeviceGetUtilizationRates(handle).gpu
    except pynvml.NVMLError as error:
        if error.value == LOST:  # Some drivers still hand out a lost card's handle.
            raise NvmlFault(error) from None
        utilization = None
    identity: GpuReading = {"mig": bool((get("MigMode") or [0])[0])}
    if "uuid" not in known:
        pci, uuid, name = get("PciInfo"), get("UUID"), get("Name")
        identity.update({"name": name, "bus": pci and [pci.domain, pci.bus, pci.device]})
        identity["generation"] = list(get("CudaComputeCapability") or ())
        identity["shared_memory"] = not identity["mig"] and _shares_memory(handle, name)
        if uuid:
            identity["uuid"] = uuid
    memory = None
    if not identity.get("shared_memory", known.get("shared_memory")):
        # The first version counts the driver's own reservation as used; nvidia-smi does not.
        memory = get("MemoryInfo", pynvml.nvmlMemory_v2) or get("MemoryInfo")
    throttle = first("CurrentClocksEventReasons", "CurrentClocksThrottleReasons")
    processes = _processes(handle, "Compute")
    if processes is not None:
        computing = {process["pid"] for process in processes}
        processes += [each for each in _processes(handle, "Graphics") or () if each["pid"] not in computing]
    figures: GpuReading = {
        "utilization": utilization,
        "memory_used": memory.used if memory else None,
        "memory_total": memory.total if memory else None,
        "temperature": first("Temperature", "TemperatureV", pynvml.NVML_TEMPERATURE_GPU),
        "power": watts("PowerUsage"),
        "power_limit": watts("EnforcedPowerLimit"),
        "fan": get("FanSpeed"),
        "clock_sm": get("ClockInfo", pynvml.NVML_CLOCK_SM),
        "clock_memory": get("ClockInfo", pynvml.NVML_CLOCK_MEM),
        "throttle": None if throttle is None else [word for bits, word in THROTTLES if throttle & bits],
        "ecc_corrected": get("TotalEccErrors", 0, pynvml.NVML_VOLATILE_ECC),
        "ecc_uncorrected": get("TotalEccErrors", 1, pynvml.NVML_VOLATILE_ECC),
        "processes": processes,
        "stranded_memory": _stranded(memory, processes),
    }
    if "power cap" in (figures["throttle"] or ()):
        figures["clock_sm_max"] = get("MaxClockInfo", pynvml.NVML_CLOCK_SM)
    return identity, figures

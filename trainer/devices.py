"""Where training runs, and at what precision."""

import json
import os

import tensorflow as tf

from tokenmill.errors import InputError


def choose_strategy(replicas: int | None) -> tf.distribute.Strategy:
    """Must come before any other use of TensorFlow, which fixes its devices on first use."""
    gpus = tf.config.list_physical_devices("GPU")
    if replicas and gpus and replicas > len(gpus):
        raise InputError(f"--replicas is {replicas}, and {len(gpus)} GPUs are visible. Lower it.")
    try:
        if _cluster():
            return tf.distribute.MultiWorkerMirroredStrategy()
        if gpus:
            devices = [f"GPU:{index}" for index in range(replicas or len(gpus))]
        else:
            devices = [f"CPU:{index}" for index in range(replicas or 1)]
            cpu = tf.config.list_physical_devices("CPU")[0]
            if len(devices) > len(tf.config.get_logical_device_configuration(cpu) or [cpu]):
                parts = [tf.config.LogicalDeviceConfiguration() for _ in devices]
                tf.config.set_logical_device_configuration(cpu, parts)
    except RuntimeError as error:
        raise InputError(
            "TensorFlow has already fixed this process's devices, so it cannot take --replicas or "
            "TF_CONFIG. Train in a new process, or before anything else uses TensorFlow."
        ) from error
    if len(devices) == 1:
        return tf.distribute.get_strategy()
    return tf.distribute.MirroredStrategy(
        devices, None if gpus else tf.distribute.ReductionToOneDevice()
    )


def is_chief() -> bool:
    """Whether this process is the one that writes."""
    config = _cluster()
    leader = "chief" if "chief" in config.get("cluster", {}) else "worker"
    return not config or (config["task"]["type"], int(config["task"]["index"])) == (leader, 0)


def _cluster() -> dict:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        return {"cluster": config["cluster"], "task": config["task"]} if config else {}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError('TF_CONFIG must be a JSON object with "cluster" and "task".') from error


def choose_precision(asked: str) -> str:
    """By default mixed precision, on GPUs that have tensor cores for it."""
    if asked != "auto":
        return asked
    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    oldest = min((gpu.get("compute_capability") or (0, 0) for gpu in details), default=(0, 0))
    return "bfloat16" if oldest >= (8, 0) else "float16" if oldest >= (7, 0) else "float32"

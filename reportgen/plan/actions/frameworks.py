"""Where a setting goes in each framework."""


def trainer(*arguments: str) -> list[str]:
    return _call("args = TrainingArguments", arguments)


def lightning(*arguments: str) -> list[str]:
    return _call("trainer = lightning.Trainer", arguments)


def accelerate(*arguments: str) -> list[str]:
    return _call("accelerator = Accelerator", arguments)


def deepspeed(entry: str) -> list[str]:
    return ["{", f"  {entry}", "}"]


def megatron(*flags: str) -> list[str]:
    return command("torchrun ... pretrain_gpt.py", *flags)


def command(start: str, *flags: str) -> list[str]:
    return " \\\n  ".join((start, *flags)).splitlines()


def _call(start: str, arguments: tuple[str, ...]) -> list[str]:
    return [f"{start}(", "    ...,", *(f"    {each}," for each in arguments), ")"]

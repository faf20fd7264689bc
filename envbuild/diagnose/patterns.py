"""How logs, package lists and people state each fact."""

from typing import NamedTuple

_V = r"v?(\d{1,2}\.\d{1,2}(?:\.\d{1,3}){0,2}(?:\.dev\d{1,9}|a\d)?(?:\+\w+)?)(?![\w])"
_DRIVER = r"([3-9]\d\d\.\d{2,3}(?:\.\d{1,2})?)\b"
_AVAILABLE = r"""(?:CUDA available:|is_available\(\)[)"':]{0,3}) ?"""
_NOT_INSTALLED = r"(?<!requires )(?<!installation: )(?<!uninstalling )(?<!uninstalled )"
_LISTED = r"^[ \t]{0,20}(?:\[(?:pip3?|conda)\] )?"


class LogPattern(NamedTuple):
    fact: str
    letters: str  # that a page must hold
    pattern: str
    sure: bool = True  # printed by a program, as opposed to remembered by a person
    value: str = ""
    last: bool = False  # a later match replaces an earlier one


# For each fact, the earlier rule is the better evidence. A space in a pattern is any white space.
RULES = [
    LogPattern("driver", "version", rf"(?:Driver|KMD) Version ?:? ?{_DRIVER}"),
    LogPattern("driver", "nvidiasmi", rf"NVIDIA-SMI {_DRIVER}"),
    LogPattern("driver", "kernel", rf"(?:kernel reported version is:|Kernel Module(?: for \w+)?) {_DRIVER}"),
    LogPattern("driver", "driver", rf"driver[^\d\n]{{0,24}}{_DRIVER}", sure=False),
    LogPattern("driver", "driver", r"driver(?: version)?(?: is|:)? ([3-9]\d[05])\b(?!\.\d)", sure=False),
    LogPattern("driver_level", "foundversion", r"too old \(found version (\d{4,5})\)"),
    LogPattern("asked_cuda", "unsatisfiedcondition", r"unsatisfied condition: cuda ?>= ?(\d{1,2}\.\d)"),
    LogPattern("glibc", "onlinux", r"You're on Linux \(`manylinux_2_(\d{1,2})_"),
    LogPattern("glibc", "libc", r"(?:Libc version: glibc-|-with-glibc|ldd \([^)\n]{1,60}\) )2\.(\d{2})\b"),
    LogPattern(
        "os",
        "linux",
        r"microsoft-standard-WSL|OS: (?:Ubuntu|Debian|CentOS|Red Hat|Rocky|Amazon|Arch)|platform: Linux",
        value="linux",
    ),
    LogPattern("os", "", r"\bWSL2?\b|/site-packages/|\.so\.\d", value="linux"),
    LogPattern("os", "", r"(?-i:[A-Z]):\\|\.dll\b|\bWindows\b|\bWDDM\b|win_amd64|\\site-packages", value="windows"),
    LogPattern(
        "capability",
        "capability",
        r"(?:with CUDA capability sm_|is of (?:cuda|compute) capability (?:\(CC\) )?)(\d{1,2}\.?\d)\b",
    ),
    LogPattern(
        "capability", "capability", r"(?:compute ?capability:|compatible with compute capability) (\d{1,2}\.\d)\b"
    ),
    LogPattern("capability", "extensionforcompute", r"extension for compute capability (\d{2,3})\b"),
    LogPattern(
        "archs", "supportscudacapabilities", r"supports CUDA capabilities((?: (?:sm|compute)_\d{2,3}[af]?){1,20})"
    ),
    LogPattern(
        "capabilities",
        "whichsupportshardware",
        r"((?:- \d{1,2}\.\d which supports hardware CC[^\n]{0,80}\s{0,40}){1,20})",
    ),
    LogPattern(
        "lowest", "minimumandmaximum", r"capability supported by this version of PyTorch is \((\d{1,2}\.\d)\) -"
    ),
    LogPattern("python", "pythonversion", r"Python version: (3\.\d{1,2})\b"),
    LogPattern("python", "python", r"(?:^[ \t]{0,20}Python:? |Using (?:CPython|Python) |/lib/python)(3\.\d{1,2})\b"),
    LogPattern(
        "building", "failed", r"Failed (?:building wheel for|to build) [`']?(?!installable)([A-Za-z][\w.-]{0,60}\w)"
    ),
    LogPattern(
        "building",
        "collecting",
        r"Collecting (git\+https://[\w./-]{1,200}(?=\s)|(?!git\+)[A-Za-z][\w.-]{0,60}\w)",
        last=True,
    ),
    LogPattern("mentions_cuda", "cuda", r"cuda", value="yes"),
    LogPattern("opens_cuda", "cudart", r"cudart", value="yes"),
    LogPattern("torch", "youhave", rf"PyTorch \S{{1,30}} with CUDA \w{{1,8}} \(you have {_V}"),
    LogPattern("torch", "successfullyinstalled", rf"Successfully installed[^\n]{{0,3000}}? torch-{_V}", last=True),
    LogPattern("torch", "torch", rf"(?:^[ \t]{{0,20}}PyTorch version:?|Name: torch Version:|installed torch==) ?{_V}"),
    LogPattern("torch", "torch", rf"{_LISTED}torch(?:==|[ \t]{{1,80}}){_V}"),
    LogPattern("torch", "pytorch", rf"{_LISTED}pytorch[ \t]{{1,80}}{_V}", sure=False),
    LogPattern(
        "torch",
        "torch",
        rf"{_NOT_INSTALLED}(?<![\w-])(?:py)?torch(?:\.__version__| version)? ?(?:is |[:=-]{{1,2}} ?)?'?{_V}",
        sure=False,
    ),
    LogPattern("cuda_works", "available", rf"{_AVAILABLE}False\b", value="no"),
    LogPattern("cuda_works", "available", rf"{_AVAILABLE}True\b", value="yes"),
    LogPattern("cuda_works", "deviceinfo", r"device info: (?:NVIDIA|Tesla|Quadro|GeForce)", value="yes"),
    LogPattern("cuda_works", "deviceid", r"\[(?:Cuda|Gpu)Device\(id=0", value="yes"),
    LogPattern("torch_cuda", "usedtobuild", r"CUDA used to build PyTorch: (\d{1,2}\.\d)"),
    LogPattern("torch_cuda", "usedtobuild", r"CUDA used to build PyTorch: (?:None|Could not collect)", value="cpu"),
    LogPattern(
        "torch_cuda", "pytorch", rf"{_LISTED}pytorch[ \t]{{1,80}}[\d.]+[ \t]{{1,80}}\S{{0,20}}cuda(\d{{1,2}}\.?\d)"
    ),
    LogPattern("torch_cuda", "pytorch", rf"{_LISTED}pytorch[ \t]{{1,80}}[\d.]+[ \t]{{1,80}}\S{{0,20}}cpu", value="cpu"),
    LogPattern("torch_cuda", "pytorchhascuda", r"PyTorch has CUDA version ?=? ?(\d{1,2}\.\d)"),
    LogPattern("torch_cuda", "usedtocompile", r"used to compile ?PyTorch \((\d{1,2}\.\d)"),
    LogPattern("torch_cuda", "torchwascompiledwith", r"version torch was compiled with (\d{1,2}\.\d)"),
    LogPattern("torch_cuda", "libbitsandbytescuda", r"libbitsandbytes_cuda(1\d\d)\b"),
    LogPattern(
        "tensorflow",
        "tensorflow",
        rf"(?:{_LISTED}tensorflow(?:[-_]gpu)?(?:==|[ \t]{{1,80}})|Name: tensorflow Version: ){_V}",
    ),
    LogPattern(
        "tensorflow",
        "t",
        rf"(?<![\w-])(?:tensorflow(?:[-_]gpu)?|tf)(?:\.__version__| version)? ?(?:is |[:=-]{{1,2}} ?)?{_V}",
        sure=False,
    ),
    LogPattern("jax", "jax", rf"{_LISTED}jax(?:==|:?[ \t]{{1,80}}){_V}"),
    LogPattern("jax", "jax", rf"(?<![\w-])jax(?:\[\w+\])?(?: version)? ?(?:is |[:=-]{{1,2}} ?)?{_V}", sure=False),
    LogPattern(
        "cuda", "successfullyopened", r"Successfully opened dynamic library libcudart\.so\.(\d{1,2}\.\d)(?<!11\.0)"
    ),
    LogPattern(
        "cuda", "successfullyopened", r"Successfully opened dynamic library (?:libcublas\.so\.|cublas64_)(9|1\d)"
    ),
    LogPattern(
        "cuda", "cuda", rf"{_LISTED}(?:nvidia-cuda-runtime(?:-cu\d\d)?|cudatoolkit)(?:==|[ \t]{{1,80}})(\d{{1,2}}\.\d)"
    ),
    LogPattern("cuda", "cuda", r"(?<![\w-])cuda(?: toolkit)?[ -]?v?(\d{1,2}\.\d)\b", sure=False),
    LogPattern(
        "cudnn",
        "cudnn",
        rf"(?:Loaded runtime CuDNN library: |{_LISTED}(?:nvidia-cudnn-cu\d\d|cudnn)(?:=="
        rf"|[ \t]{{1,80}}))(\d\.\d{{1,2}}(?:\.\d+){{0,2}})",
    ),
    LogPattern("cudnn", "cudnn", r"(?<![\w-])cudnn ?v?(\d\.\d{1,2}(?:\.\d+)?)\b", sure=False),
]

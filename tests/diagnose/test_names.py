"""An error about a missing name gets the package and the releases that have it. The labels are model-labelled."""

# One case to a line.
# ruff: noqa: E501
import io
import re

import pytest

from envbuild.stack.request import Request
from envbuild.workflows.diagnose import diagnose_log
from tests.support.projects import write

SITE = "/venv/lib/python3.11/site-packages"


def no_import(name, module):
    return f"ImportError: cannot import name '{name}' from '{module}' ({SITE}/{module.replace('.', '/')}/__init__.py)"


def within(path, error):
    return f'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n  File "{SITE}/{path}", line 9, in f\n{error}'


def no_attribute(module, name):
    return f"AttributeError: module '{module}' has no attribute '{name}'"


def no_keyword(function, keyword):
    return f"TypeError: {function}() got an unexpected keyword argument '{keyword}'"


# A log, and a pattern for the advice.
CASES = [
    (no_attribute("PIL.Image", "ANTIALIAS"), r"pillow<10"),
    (no_attribute("PIL.Image", "Resampling"), r"pillow>=9\.1"),
    (no_attribute("PIL.Image", "LINEAR"), r"pillow<10"),
    ("AttributeError: 'ImageDraw' object has no attribute 'textsize'", r"pillow<10"),
    (no_import("PILLOW_VERSION", "PIL"), r"pillow<(7|9)"),
    (no_attribute("numpy", "int"), r"numpy<1\.24"),
    (no_attribute("numpy", "asscalar"), r"numpy<1\.23"),
    (no_attribute("numpy", "product"), r"numpy<(2|1\.25)"),
    ("AttributeError: `np.Inf` was removed in the NumPy 2.0 release. Use `np.inf` instead.", r"numpy<2"),
    (no_import("imread", "scipy.misc"), r"scipy<1\.3"),
    (no_import("triu", "scipy.linalg"), r"scipy<1\.13"),
    (no_attribute("scipy.signal", "hann"), r"scipy<1\.13"),
    (no_import("simps", "scipy.integrate"), r"scipy<1\.14"),
    ("AttributeError: 'DataFrame' object has no attribute 'append'. Did you mean: '_append'?", r"pandas<2"),
    ("AttributeError: 'Series' object has no attribute 'iteritems'", r"pandas<2"),
    (no_keyword("read_csv", "error_bad_lines"), r"pandas<2"),
    ("ModuleNotFoundError: No module named 'sklearn.cross_validation'", r"scikit-learn<0\.20"),
    (no_import("joblib", "sklearn.externals"), r"scikit-learn<0\.23"),
    (no_keyword("OneHotEncoder.__init__", "sparse"), r"scikit-learn<1\.4"),
    ("AttributeError: 'CountVectorizer' object has no attribute 'get_feature_names'", r"scikit-learn<1\.2"),
    (no_import("compare_ssim", "skimage.measure"), r"scikit-image<0\.18"),
    (no_attribute("librosa", "output"), r"librosa<0\.8"),
    (no_import("AdamW", "transformers"), r"transformers<4\.50"),
    (no_import("top_k_top_p_filtering", "transformers"), r"transformers<4\.39"),
    (no_import("_expand_mask", "transformers.models.bloom.modeling_bloom"), r"transformers<4\.3[2-5]"),
    (no_keyword("TrainingArguments.__init__", "eval_strategy"), r"transformers>=4\.41"),
    (no_keyword("Seq2SeqTrainingArguments.__init__", "evaluation_strategy"), r"transformers<4\.51"),
    ("ModuleNotFoundError: No module named 'transformers.deepspeed'", r"transformers<4\.4[67]"),
    ("AttributeError: 'DynamicCache' object has no attribute 'get_max_length'", r"transformers<4\.49"),
    (
        within("peft/peft_model.py", no_import("EncoderDecoderCache", "transformers")),
        r"peft and transformers.*transformers>=4\.43",
    ),
    (
        within("diffusers/utils/a.py", no_import("cached_download", "huggingface_hub")),
        r"diffusers and huggingface-hub.*huggingface.hub<0\.26",
    ),
    (
        within("transformers/trainer.py", no_keyword("Accelerator.__init__", "use_seedable_sampler")),
        r"transformers and accelerate.*accelerate",
    ),
    (no_import("prepare_model_for_int8_training", "peft"), r"peft<0\.10"),
    (no_import("load_metric", "datasets"), r"datasets<3"),
    (no_keyword("SFTTrainer.__init__", "dataset_text_field"), r"trl<0\.13"),
    (no_import("randn_tensor", "diffusers.utils"), r"diffusers<0\.21"),
    (no_keyword("Trainer.__init__", "gpus"), r"lightning<2"),
    ("AttributeError: type object 'Trainer' has no attribute 'add_argparse_args'", r"lightning<2"),
    ("ModuleNotFoundError: No module named 'pytorch_lightning.metrics'", r"pytorch-lightning<1\.[56]"),
    (
        within("pytorch_lightning/metrics/utils.py", no_import("get_num_classes", "torchmetrics.utilities.data")),
        r"torchmetrics<0\.8",
    ),
    ("ModuleNotFoundError: No module named 'torch._six'", r"torch<2"),
    (no_attribute("torch", "rfft"), r"torch<1\.8"),
    (no_attribute("torch", "compile"), r"torch>=2"),
    (no_import("zero_gradients", "torch.autograd.gradcheck"), r"torch<1\.9"),
    (
        within(
            "basicsr/data/degradations.py",
            "ModuleNotFoundError: No module named 'torchvision.transforms.functional_tensor'",
        ),
        r"torchvision<0\.17",
    ),
    ("ModuleNotFoundError: No module named 'torchvision.models.utils'", r"torchvision<0\.1[01]"),
    ("ModuleNotFoundError: No module named 'torchtext.legacy'", r"torchtext.{0,12}<0\.12"),
    (no_attribute("torchaudio", "set_audio_backend"), r"torchaudio<2\.9"),
    ("ModuleNotFoundError: No module named 'timm.models.layers.helpers'", r"timm<0\.[89]"),
    (no_attribute("tensorflow", "placeholder"), r"tensorflow<2"),
    (no_attribute("tensorflow", "variable_scope"), r"tensorflow<2"),
    ("ModuleNotFoundError: No module named 'tensorflow.contrib'", r"tensorflow<2(\.0|')"),
    (no_import("ImageDataGenerator", "keras.preprocessing.image"), r"keras<3|tensorflow<2\.16"),
    ("ModuleNotFoundError: No module named 'keras.engine'", r"keras<2\.13"),
    ("AttributeError: 'Sequential' object has no attribute 'predict_classes'", r"(keras|tensorflow)<2\.[4-6]"),
    (no_attribute("jax", "tree_map"), r"jax<0\.6"),
    (no_attribute("jax.random", "KeyArray"), r"jax<0\.4\.24"),
    (no_import("optim", "flax"), r"flax<0\.6"),
    ("AttributeError: 'CartPoleEnv' object has no attribute 'seed'", r"gym<0\.26"),
    (no_keyword("Word2Vec.__init__", "size"), r"gensim<4"),
    (no_attribute("networkx", "from_numpy_matrix"), r"networkx<3"),
    ("AttributeError: 'FigureCanvasAgg' object has no attribute 'tostring_rgb'", r"matplotlib<3\.10"),
    (no_import("soft_unicode", "markupsafe"), r"markupsafe<2\.1"),
    ("ModuleNotFoundError: No module named 'moviepy.editor'", r"moviepy<2"),
    (no_keyword("FormatCode", "verify"), r"yapf<0\.40\.2"),
]


def advice(matrix, log, project=None):
    diagnosis, _ = diagnose_log(io.BytesIO(log.encode()), Request(), matrix, project)
    return diagnosis.findings[0]


@pytest.mark.parametrize(("log", "wanted"), CASES, ids=[log.rpartition("Error: ")[2][:50] for log, _ in CASES])
def test_the_advice_names_the_releases_that_have_it(matrix, log, wanted):
    finding = advice(matrix, log)
    assert finding.cause == "abi-mismatch"
    assert re.search(wanted, finding.fix, re.S), finding.text()


@pytest.mark.parametrize(
    "log",
    [no_keyword("Trainer.__init__", "gpus"), "AttributeError: 'Trainer' object has no attribute 'add_argparse_args'"],
)
def test_the_projects_own_class_is_not_blamed_on_a_package(matrix, log, tmp_path):
    write({"train.py": "class Trainer:\n    pass\n"}, tmp_path)
    assert "lightning" not in advice(matrix, log, tmp_path).text()


@pytest.mark.parametrize(
    "log",
    [
        "AttributeError: 'Solver' object has no attribute 'fit_weights'",
        "AttributeError: 'NoneType' object has no attribute 'shape'",
        "AttributeError: 'Namespace' object has no attribute 'gpus'",
        "AttributeError: 'Model' object has no attribute 'encoder'",
        no_keyword("forward", "gt_alignment"),
        no_keyword("train", "focal_loss"),
        no_keyword("__init__", "pin_memeory"),
        no_keyword("FinetuningConfig.__init__", "combine"),
        "ImportError: cannot import name 'load_metric' from 'datasets' (/home/me/project/datasets/__init__.py)",
    ],
)
def test_a_name_that_no_release_had_gets_no_release(matrix, log):
    assert not re.search(r"pip install '?[\w-]+[<>]", advice(matrix, log).fix)

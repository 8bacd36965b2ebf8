"""What a name in a log stands for: a metric, which way it should go, or a setting."""

import re
from functools import lru_cache
from typing import Literal

from pitboard.backends.logs.languages import in_english
from pitboard.backends.model.curves import Goal

Kind = Literal["min", "max", "gauge", "setting", "ignored", "unknown"]
Split = Literal["train", "held"]  # the data that a metric was measured on

_LOSSES = {
    "loss", "losses", "nll", "xent", "xentropy", "crossentropy", "ce", "bce", "logloss", "mlogloss", "cost",
    "objective", "residual", "nelbo", "ctc", "l1", "l2", "gan", "adv", "recon", "reconstruction", "mmd",
}  # fmt: skip
_LIKE_A_LOSS = {"ppl", "perplexity", "perp", "bpc", "bpb", "bpd", "mse", "likelihood", "loglik", "elbo"}
_ERRORS = {
    "error", "err", "merror", "rmse", "rmsle", "nrmse", "nmse", "mae", "mape", "smape", "wer", "cer", "eer",
    "fid", "lpips", "epe", "mpjpe", "nme", "ade", "fde", "hd95", "hausdorff", "chamfer", "absrel", "ece",
    "minade", "minfde", "rmspe", "msle", "mpe", "wape", "mase", "fvd", "kid", "ter", "brier", "regret",
    "niqe", "mcd", "meanrank", "crps",
}  # fmt: skip
_REWARDS = {
    "reward", "rewards", "rew", "return", "returns", "ret", "win", "wins", "winrate", "successrate",
    "fitness", "utility", "payoff",
}  # fmt: skip
_ACCURACIES = {"acc", "accuracy", "accu", "accur", "accuracies", "acy", "top1", "top5", "correct"}
# The first say more about a run than those that are printed beside them.
_MAIN_SCORES = {
    "map",
    "ap",
    "miou",
    "dice",
    "dsc",
    "bleu",
    "cider",
    "psnr",
    "pq",
    "nds",
    "las",
    "mota",
    "fb1",
}
_SIDE_SCORES = {
    "precision", "prec", "recall", "sensitivity", "specificity", "ssim", "ar", "aacc", "macc", "fwiou",
    "kappa", "meteor", "stoi", "uas",
}  # fmt: skip
_OF_A_DISCRIMINATOR = {"d", "dis", "disc", "discriminator", "critic"}
FALLING = _LOSSES | _ERRORS | (_LIKE_A_LOSS - {"likelihood", "loglik", "elbo"})
RISING = _REWARDS | _ACCURACIES | _MAIN_SCORES | _SIDE_SCORES | {
    "likelihood", "loglik", "elbo", "iou", "iu", "jaccard", "f1", "fb1", "fscore", "fmeasure", "auc", "auroc",
    "aucroc", "rocauc", "auprc", "aupr", "aucpr", "gauc", "rouge", "score", "scores", "r2", "ndcg", "mrr",
    "hits", "hit", "hr", "mcc", "matthews", "pearson", "pearsonr", "spearman", "spearmanr", "corr",
    "correlation", "em", "exactmatch", "pck", "pckh", "nmi", "ari", "pesq", "sdr", "nsdr", "sisnr",
    "snr", "chrf", "srcc", "srocc", "plcc", "pcc", "ccc", "oa", "uar", "cindex", "rank1", "corrcoef",
    "jacc", "qwk", "hmean", "maxf", "fmax", "bertscore", "bleurt", "sacrebleu", "spice", "gini",
    "cmc", "idf1", "hota", "msssim", "auprg", "bacc", "hella", "hellaswag",
}  # fmt: skip
# These are also everyday words and abbreviations, so one value does not make a series.
AMBIGUOUS = {
    "error", "err", "cost", "map", "return", "returns", "ret", "score", "scores", "precision", "correct",
    "hit", "hits", "hr", "em", "ar", "ap", "oa", "las", "ari", "corr", "snr", "residual", "objective", "ctc",
    "l1", "l2", "gan", "adv", "win", "wins", "ce", "utility",
}  # fmt: skip
_GAUGES = {
    "lr", "gnorm", "norm", "entropy", "kl", "kld", "mfu", "tps", "wps", "tflops", "throughput", "epsilon",
    "learning",
}  # fmt: skip
_SPREADS = {"std", "stdev", "stddev", "var", "variance", "len", "length", "diff", "delta", "gap"}
_SETTINGS = {
    "size", "seed", "workers", "weight", "weights", "scale", "coef", "coeff", "coefficient", "factor",
    "decay", "momentum", "dropout", "threshold", "thresh", "patience", "interval", "every", "freq",
    "frequency", "warmup", "beta", "beta1", "beta2", "gamma", "lambda", "eps", "smoothing", "clip", "num",
    "n", "dim", "layers", "heads", "epochs", "iters", "iterations", "version", "target", "goal", "cond",
    "stop", "stopping", "tol", "tolerance", "limit", "type", "fn", "window", "init", "initial", "mixed",
    "params", "parameters", "gpus", "bs", "margin", "number", "count", "alpha", "scaler", "thres", "thr",
    "thre", "temperature",
}  # fmt: skip
_IGNORED = {
    "time", "timestamp", "ts", "date", "datetime", "elapsed", "eta", "runtime", "duration", "dt", "took",
    "ms", "sec", "secs", "seconds", "second", "pid", "port", "rank", "id", "line", "code", "errno",
    "exitcode", "worker", "gpu", "device", "cuda", "node", "best", "epoch", "step", "steps", "iter",
    "iteration", "batch", "it", "ep", "episode", "round", "update", "idx", "index", "fold", "retry",
    "attempt", "created", "wall", "remaining", "timer", "run", "trial", "decreased", "increased",
    "improved", "adjusted", "dur", "hp", "highest", "lowest", "previous", "prev", "episodes", "largest",
    "smallest", "timing", "datatime", "better", "improving",
}  # fmt: skip
_KINDS_OF_LOSS = {"id", "rank", "line", "code", "node", "dur", "duration"}  # as in id_loss
_PER = {
    "step",
    "epoch",
    "batch",
    "episode",
    "episodes",
    "ep",
    "iter",
    "round",
    "index",
    "fold",
    "iteration",
    "run",
}
PHASES = {
    **dict.fromkeys(("train", "training", "trn", "tr", "tra", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "validating", "vali", "vld", "va"), "val"),
    **dict.fromkeys(("dev", "devel", "development", "holdout", "heldout", "valset", "devset"), "val"),
    **dict.fromkeys(("vaild", "vaildation"), "val"),
    **dict.fromkeys(("eval", "evaluation", "evaluate", "evaluating", "evl"), "eval"),
    **dict.fromkeys(("test", "testing", "tst", "te", "testset"), "test"),
}
_MEANS = {"mean", "avg", "average", "ave", "averaged", "overall", "total", "tot", "all", "macro", "running"}
_UNNAMED = {"value", "metric", "performance", "perf"}
_METRICS = FALLING | RISING
_MODIFIERS = {*PHASES, *_MEANS, "best", "max", "min", "std", "ep", "epoch", "batch", "time", "episode", "num"}
_KNOWN = _METRICS | _GAUGES | _SETTINGS | _IGNORED | _MODIFIERS | _SPREADS
_USUAL = _METRICS | _GAUGES | _IGNORED | _MEANS | {
    *PHASES, "grad", "rate", "global", "lm", "metrics", "acc@1", "acc@5",
}  # fmt: skip
_SEPARATORS = re.compile(r"[_/.]")
_WORDS = re.compile(r"[^\W\d_]+\d*")
_HASH = re.compile(r"(?<![a-z0-9])(?=[a-f]{0,40}\d)[0-9a-f]{10,}+(?![a-z])")  # which may hold an "acc"
_JOINED = re.compile(
    r"(?<![a-z])(?:(?:top|rank|hd)[_ @-](?=\d)|cross[_ -](?=entropy)|exact[_ -](?=match)|mean[_ -](?=rank)"
    r"|(?:win|success)[_ -](?=rate)|held[_ -](?=out)|f[_ -](?=score|measure|1)|c[_ -](?=index)|abs_(?=rel)"
    r"|si[_ -](?=snr))"
)
_SHORT = [
    (re.compile(rf"(?<![a-z]){pattern}"), word)
    for pattern, word in (
        ("neg(?:ative)?[_ -]?log[_ -]?lik[a-z]{0,7}", "nll"),
        (r"r(?=@\d)", "recall"),
        (r"p(?=@\d)", "prec"),
        (r"r(?:\^2|²)", "r2"),
        ("dice(?=coef|score)", "dice_"),
        ("(?:(?<=ep_)|(?<=avg_)|(?<=mean_)|(?<=total_))r$", "reward"),
        (r"(?<=\d)d(?![a-z])", ""),  # 3D, and no discriminator
        ("per$", "wer"),  # of phonemes
        ("ac{1,2}ur{1,2}[ae]?n?c[ey](?![a-z])", "accuracy"),  # however it is spelt
        ("preci[cs]s?ion", "precision"),
        ("cross_?ent(?![a-z])", "crossentropy"),
        ("(?<=^)(?=(?:gen|generator|disc?|discriminator|critic|[dg]_(?:real|fake))$)", "loss_"),  # a GAN's
        ("l_(?=[a-z])", "loss_"),
        ("(?=(?:[gd]|cycle|idt)_[ab]$)", "loss_"),  # CycleGAN's
    )
]
_GLUED_SCORE = re.compile(r"(.{1,5}?)(acc|f1|miou|iou|auc|dice|psnr|ssim|bleu|rmse|mae)")
_NOT_THE_FIRST = re.compile(
    r"(?:top|acc|prec|accuracy|err|error|rank)[_@-]?(?:[2-9]|10)(?!\d)|bleu[_@-]?[123](?!\d)"
)
_ONE_THRESHOLD = re.compile(r"ap[_@(]{0,2}(?:0?\.5|50|0?\.75|75|[sml](?![a-z]))(?!0?[_:-]0?\.?95)")


@lru_cache(maxsize=4096)
def tidy(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


@lru_cache(maxsize=8192)
def words_of(name: str) -> tuple[str, ...]:
    """In English and one by one, also where the name runs them together, as `ValAcc` does."""
    text = _JOINED.sub(lambda found: found[0][:-1], in_english(_HASH.sub("", name.lower())))
    for short, word in _SHORT:
        text = short.sub(word, text)
    return tuple(part for word in _WORDS.findall(text) for part in _taken_apart(word))


def _taken_apart(word: str) -> tuple[str, ...]:
    if word in _KNOWN:
        return (word,)
    stem = word.rstrip("0123456789")
    if stem in _KNOWN:
        return (stem,)
    if stem.startswith("rouge"):
        return ("rouge",)
    for cut in reversed(range(2, min(len(stem), 11))):  # `validacc` is no val, id and acc.
        head, rest = word[:cut], word[cut:]
        if head in _MODIFIERS and len(rest) > 1:
            parts = _taken_apart(rest) if len(rest) < 30 else (rest,)
            # Two letters and an everyday word make too many other words, such as "terror".
            if _KNOWN.issuperset(parts) and (cut > 2 or head == "ep" or parts[0] in ("acc", "loss", "auc")):
                return (head, *parts)
        if head in _METRICS and cut > 2 and rest in _MODIFIERS and len(rest) > 2:
            return (head, rest)
    if stem.endswith("loss") and stem != "gloss":
        return (stem[:-4], "loss")
    if stem.startswith("loss") and stem not in ("lossy", "lossless"):
        return ("loss", stem[4:])
    if stem in ("errd", "errg", "gloss"):  # a GAN's two networks
        return ("loss", stem.strip("erlos"))
    ending = _GLUED_SCORE.fullmatch(word) or _GLUED_SCORE.fullmatch(stem)
    return (ending[1], ending[2]) if ending else (stem,)


@lru_cache(maxsize=8192)
def kind_of(name: str) -> Kind:
    words = words_of(name)
    goal: Kind | None = (
        "min" if FALLING.intersection(words) else "max" if RISING.intersection(words) else None
    )
    if words and "loss" not in words and RISING.intersection(words) and not _ERRORS.intersection(words):
        goal = "max"  # such as ctc_acc or adv_reward
    settings = _SETTINGS.intersection(words)
    if "dice" in words and "loss" not in words:
        settings -= {"coef", "coeff", "coefficient"}
    if words[-1:] == ("loss",) or words[:1] in (("loss",), ("clip",)):
        settings -= {"clip", "margin", "stop", "size", "count", "cond", "type"} if goal else set()
    extreme = len(words) > 1 and words[words[0] in PHASES] in ("min", "max", "maximum", "minimum")
    if "cost" in words and not {"batch", "reader"}.isdisjoint(words) and "loss" not in words:
        return "ignored"  # PaddlePaddle's word for time
    if settings or extreme:
        return "setting"
    ignored = _IGNORED.intersection(words) - (_KINDS_OF_LOSS if "loss" in words else set())
    if ignored - (_PER if goal else set()) or words in ((), ("data",)):
        return "ignored"
    if goal:
        return "gauge" if _SPREADS.intersection(words) or words[-1] in ("min", "max") else goal
    return "gauge" if _GAUGES.intersection(words) else "unknown"


def goal_of(name: str) -> Goal | None:
    kind = kind_of(name)
    return "min" if kind == "min" else "max" if kind == "max" else None


def goal_if_it_varies(name: str) -> Goal | None:
    """That of `target_acc` or `scale_loss`, which are settings only while they stay the same."""
    first, _, rest = name.partition("_")
    return goal_of(rest) if first in ("target", "scale", "weight", "alpha", "init", "initial") else None


@lru_cache(maxsize=4096)
def phase_of(name: str) -> str | None:
    """train, val, eval or test, if the name says. Of several, one that is held out."""
    phases = [PHASES[word] for word in words_of(name) if word in PHASES]
    return next((phase for phase in phases if phase != "train"), phases[0] if phases else None)


def held_out(name: str) -> bool:
    return phase_of(name) not in (None, "train")


def is_bare_phase(name: str) -> bool:
    """Such as the `val` of `train: 0.5 val: 0.6`, which does not say what was measured."""
    words = words_of(name)
    return phase_of(name) is not None and all(word in PHASES or word in _MEANS for word in words)


def is_vague(name: str) -> bool:
    """Whether it is plainly a measure of the run, though only its trend says of which kind."""
    words = words_of(name)
    unnamed = bool(words) and all(word in PHASES or word in _MEANS or word in _UNNAMED for word in words)
    # Under `train/`, Stable-Baselines lists whatever its update measured.
    of_a_split = phase_of(name) is not None and not name.startswith("train/")
    return unnamed or (of_a_split and kind_of(name) == "unknown")


def is_loss(name: str) -> bool:
    return goal_of(name) == "min" and not _LOSSES.isdisjoint(words_of(name))


def is_like_a_loss(name: str) -> bool:
    """A loss, or a figure such as the perplexity that is the loss on another scale."""
    words = set(words_of(name))
    return is_loss(name) or bool(words & _LIKE_A_LOSS and not words & _ERRORS)


def is_accuracy(name: str) -> bool:
    return not _ACCURACIES.isdisjoint(words_of(name))


def is_spread(name: str) -> bool:
    return not _SPREADS.isdisjoint(words_of(name))


def is_reward(name: str) -> bool:
    return not _REWARDS.isdisjoint(words_of(name))


def is_ambiguous(name: str) -> bool:
    """Whether only an everyday word makes it a metric, with no split or mean to bear that out."""
    words = set(words_of(name))
    return words & _METRICS <= AMBIGUOUS and not (phase_of(name) or words & _MEANS or "@" in name)


TRAINING_SCORE, TRAINING_LOSS, HELD_OUT_LOSS, LIKELY_SCORE, HELD_OUT_SCORE = range(1, 6)


def standing(name: str, split: Split | None = None) -> int:
    """How much a series says about its run. `split` is what its place in a log suggests."""
    words, phase = set(words_of(name)), phase_of(name)
    held = held_out(name)
    if goal_of(name) is None:
        return (HELD_OUT_LOSS if held else TRAINING_LOSS) if is_bare_phase(name) else 0
    if is_like_a_loss(name) and not (held and "mse" in words and not is_loss(name)):
        return HELD_OUT_LOSS if held or (split == "held" and not phase) else TRAINING_LOSS
    if held:
        return HELD_OUT_SCORE
    if is_reward(name):
        return LIKELY_SCORE
    if phase or split == "train" or (split is None and is_accuracy(name)):
        return TRAINING_SCORE
    return LIKELY_SCORE


def prominence(name: str, split: Split | None = None) -> tuple[int, ...]:
    """Sorts last the series that says most: a held-out score, else a held-out loss, else the loss."""
    words, lower, rank = words_of(name), name.lower(), standing(name, split)
    known = set(words)
    side = bool(known & _SIDE_SCORES) and not re.search(r"(?:prec|recall|r)@?\d", lower)
    side = (
        side
        or not known.isdisjoint(_OF_A_DISCRIMINATOR)
        or "cer" in known
        or bool(_NOT_THE_FIRST.search(lower) or _ONE_THRESHOLD.search(lower))
    )
    if rank in (TRAINING_LOSS, HELD_OUT_LOSS):
        main = "loss" in known if rank == TRAINING_LOSS else bool(known & {"loss", "ppl", "perplexity"})
    else:
        main = bool(known & (_MAIN_SCORES | _REWARDS)) or words == ("total",)
    plain = (
        _MODIFIERS | {"metrics", "coco", "rate", "current", "loss"} | (set() if "loss" in known else _METRICS)
    )
    others = not plain.issuperset(words)
    vague = known & _METRICS <= {"score", "scores", "correct", "cost", "error", "err", "mse", "win", "wins"}
    mean = bool(known & _MEANS) and "class" not in known
    return rank, not side, phase_of(name) != "test", main, not vague, not others, mean


@lru_cache(maxsize=4096)
def is_usual(name: str) -> bool:
    """A main result, or made only of known words, as `val_loss` and `step` are and `part17_loss` is not."""
    words = _SEPARATORS.split(name)
    return _USUAL.issuperset(words) or (held_out(name) and words[-1] in _MAIN_SCORES)

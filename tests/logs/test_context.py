"""What a line means can depend on the lines around it."""

import pytest

from tests.logs.parsing import read


def epochs(*lines, count=3):
    """`e` is the epoch, `f` falls and `r` rises."""
    text = "\n".join(lines) + "\n"
    return "".join(text.format(e=e, f=f"0.{9 - e}", r=f"0.{e + 4}") for e in range(1, count + 1))


def values(digest):
    return {name: list(series.y) for name, series in digest.series.items()}


def test_one_statement_under_two_headings_is_two_series():
    digest = read(
        epochs("Epoch {e}", "Training:", "loss: {f} acc: {r}", "Validation:", "loss: {f}5 acc: {r}5")
    )
    assert values(digest) == {
        "loss": [0.8, 0.7, 0.6],
        "acc": [0.5, 0.6, 0.7],
        "val_loss": [0.85, 0.75, 0.65],
        "val_acc": [0.55, 0.65, 0.75],
    }
    assert digest.headline == "val_acc"


def test_a_heading_is_not_about_the_training_that_goes_on_after_it():
    digest = read(epochs("loss: {f}", "loss: {f}1", "Evaluating", "accuracy: {r}"))
    assert values(digest) == {"loss": [0.8, 0.81, 0.7, 0.71, 0.6, 0.61], "eval_accuracy": [0.5, 0.6, 0.7]}


def test_two_statements_that_use_one_name_stay_apart():
    digest = read(
        epochs("Epoch {e} student loss: {f}", "Epoch {e} => loss: {f}2", "Epoch {e} ema => loss: {f}3")
    )
    assert (values(digest)["loss"], values(digest)["loss_2"]) == ([0.82, 0.72, 0.62], [0.83, 0.73, 0.63])


def test_tags_tell_statements_apart():
    digest = read(epochs("[teacher] step {e} loss: {f}", "[student] step {e} loss: {f}5"))
    assert values(digest) == {"loss": [0.8, 0.7, 0.6], "loss_2": [0.85, 0.75, 0.65]}


def test_a_script_that_prints_everything_as_a_warning():
    assert values(read(epochs("WARNING:root:val acc: {r}"))) == {"val_acc": [0.5, 0.6, 0.7]}


def test_keras_fitted_for_one_epoch_again_and_again():
    log = epochs("Epoch 1/1", "9/9 [====] - 1s 2ms/step - loss: {f}")
    assert values(read(log)) == {"loss": [0.8, 0.7, 0.6]}


def test_a_statement_that_only_adds_to_its_line_stays_one():
    digest = read("Epoch 1 loss 0.5\nEpoch 2 loss 0.4 acc 0.5 *\nWarm restart, epoch 3 loss 0.3\n")
    assert values(digest)["loss"] == [0.5, 0.4, 0.3]


def test_a_setting_and_a_closing_test_are_no_points():
    digest = read("dice: 0.5\nloss: 2.0\n" + epochs("Epoch {e} loss {f} test acc {r}") + "Test acc: 0.99\n")
    assert values(digest) == {"loss": [0.8, 0.7, 0.6], "test_acc": [0.5, 0.6, 0.7]}


def test_a_measurement_before_the_first_epoch_starts_its_curve():
    series = read("val acc: 0.1\n" + epochs("Epoch {e}", "val acc: {r}")).series["val_acc"]
    assert (list(series.x), list(series.y)) == ([0, 1, 2, 3], [0.1, 0.5, 0.6, 0.7])


def test_a_result_with_no_count_is_placed_at_the_last_step():
    assert list(read(epochs("step {e}00 loss {f}", "val loss {f}")).series["val_loss"].x) == [100, 200, 300]


def test_held_out_batches_are_one_point_and_yield_to_their_summary():
    digest = read(
        epochs(
            "Epoch: [{e}][0/20] Loss {f} ({f}) Acc@1 1.5 (1.5)",
            "Epoch: [{e}][10/20] Loss {f}1 ({f}) Acc@1 2.5 (2.0)",
            "Test: [0/5] Loss 1.5 (1.5) Acc@1 9.5 (9.5)",
            "Test: [4/5] Loss 2.5 ({f}7) Acc@1 3.5 ({r}1)",
            " * Acc@1 {r}2",
        )
    )
    assert list(digest.series["loss"].x) == [0, 10, 20, 30, 40, 50]
    assert values(digest)["test_loss"] == [0.87, 0.77, 0.67]
    assert values(digest)[digest.headline] == [0.52, 0.62, 0.72]


def test_one_bar_for_both_passes_is_told_apart_by_its_length():
    lines = ["Loss: {f} 1/3", "Loss: {f}1 3/3", "Loss: 1.5 1/2", "Loss: {f}9 2/2"]
    digest = read(epochs("Epoch: {e}", *(f"[==>] {line.replace(' 1/', '  1/')}" for line in lines)))
    assert (digest.series["loss"].points, values(digest)["val_loss"]) == (6, [0.89, 0.79, 0.69])


@pytest.mark.parametrize(
    ("line", "points"),
    [
        ("Epoch 1 sample {e} loss 0.5", 3),
        ("epoch {e} step 0 loss 0.5\nepoch {e} step 10 loss 0.5", 6),
        ("step={e}, episodic_return=2.0\nstep={e}, episodic_return=2.0", 6),
        ("loss 0.5", 3),
        ("step {e} loss 0.5\nstep {e} loss 0.5", 3),
        ("2026-03-01 10:00:0{e},123 loss 0.5\n2026-03-01 10:00:0{e},123 loss 0.5", 3),
    ],
)
def test_equal_values_are_points_unless_they_are_one_message(line, points):
    assert [series.points for series in read(epochs(line)).series.values()] == [points]


@pytest.mark.parametrize(
    ("frame", "name"),
    [
        ("Epoch 1, step {n} loss: 0.{n} ", "loss"),
        ("Epoch 1:  5%|#   | {n}/900 [00:01<00:09,  4.00it/s, loss=0.{n}]", "loss"),
    ],
)
def test_frames_with_nothing_between_them(frame, name):
    series = read("".join(frame.format(n=n) for n in range(101, 401)) + "\n").series[name]
    assert (series.points, series.first, series.last) == (300, 0.101, 0.4)


def test_a_keras_bar_without_carriage_returns_ends_with_its_results():
    frames = [f"{n}/200 [===>....] - ETA: 1s - loss: 0.{n}" + "\b" * 40 for n in range(100, 200)]
    log = "Epoch 1/2\n" + "".join(frames) + "200/200 [========] - 9s 4ms/step - loss: 0.2 - val_loss: 0.4\n"
    assert values(read(log)) == {"loss": [0.2], "val_loss": [0.4]}


@pytest.mark.parametrize(
    ("lines", "headline", "goal"),
    [
        (["step {e} loss {f} acc {r}"], "loss", "min"),
        (["step {e} loss {f} acc {r}", "step {e} val_loss {f}"], "val_loss", "min"),
        (["step {e} loss {f} ppl 3.5", "mAP: {r}"], "map", "max"),
        (["Epoch {e} train loss {f} train acc {r} val loss {f} WER {f}"], "val_wer", "min"),
        (["Epoch: {e}, Loss: {f}, Train: {r}, Val: {r}, Test: {r}"], "val", "max"),
        (["Epoch {e} loss {f} acc {r}", "val loss {f}"], "val_loss", "min"),
        (["Epoch {e} loss {f} acc {r}"], "acc", "max"),
        (["Episode {e} loss {f} reward {r}"], "reward", "max"),
        (["Epoch {e} loss {f}", "Epoch {e} valid nsd: {r}"], "valid_nsd", "max"),
        (
            ["Train: {e} [ 0/9 ( 0%)]  Loss: {f} ({f})", "Test: [9/9]  Time: 1.0 (1.0)  Loss: 1.0 ({f})"],
            "val_loss",
            "min",
        ),
        (
            ["{{'loss': {f}, 'grad_norm': 1.5, 'epoch': {e}}}", "{{'eval_f1': {r}, 'epoch': {e}}}"],
            "eval_f1",
            "max",
        ),
    ],
)
def test_the_headline(lines, headline, goal):
    digest = read(epochs(*lines))
    assert (digest.headline, digest.series[digest.headline].goal) == (headline, goal)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("epoch  train_loss  valid_loss  time", "{e}      {f}         {f}5        00:12"),
        ("Step\tTrain Loss\tValid Loss", "{e}\t{f}\t{f}5"),
        ("Epoch Train Loss Valid Loss", "{e} {f} {f}5"),
        ("| Epoch | train loss | valid loss |\n|---|---|---|", "| {e}/3 | {f} | {f}5 |"),
        ("epoch   train_loss   lr     valid_loss", "{e}       {f}                 {f}5"),
    ],
)
def test_a_table_under_a_header(header, row):
    digest = read(header + "\n" + epochs(row, *["a remark"] * 9))
    assert values(digest) == {"train_loss": [0.8, 0.7, 0.6], "valid_loss": [0.85, 0.75, 0.65]}


def test_a_table_of_classes_gives_only_its_summary():
    table = ["| Class | IoU | Acc |", "| road | 0.9 | 0.9 |", "| sky | 0.1 | 0.2 |", "| mean | {r} | {r}5 |"]
    assert values(read(epochs("Epoch {e}", *table))) == {"iou": [0.5, 0.6, 0.7], "acc": [0.55, 0.65, 0.75]}


def test_json_after_a_prefix_that_names_its_split():
    digest = read(epochs('10:00:0{e} | valid | {{"epoch": {e}, "iter": 7, "loss": "{f}"}}'))
    assert (list(digest.series["val_loss"].x), values(digest)) == ([1, 2, 3], {"val_loss": [0.8, 0.7, 0.6]})


def test_json_after_its_step():
    assert list(read(epochs('Step {e}0: {{"loss": {f}}}')).series["loss"].x) == [10, 20, 30]


def test_a_long_sweep_keeps_the_latest_runs_and_the_headlines_of_the_others():
    runs = (f"[HYDRA] \t#{n} : lr=0.{n}\n" + epochs("epoch {e} loss={f} val_acc={r}") for n in range(40))
    digest = read("[HYDRA] Launching 40 jobs locally\n" + "".join(runs))
    assert (len(digest.series), digest.headline, digest.facts["runs"]) == (64, "run39/val_acc", 40)
    assert {f"run{n}/val_acc" for n in range(40)} | {"run39/loss"} <= set(digest.series)
    assert {series.points for series in digest.series.values()} == {3}


@pytest.mark.parametrize("line", [" 7%|#  | {}/3000 [00:01<00:09, 9.00it/s]", "step {}/3000 loss 0.5"])
@pytest.mark.parametrize(
    ("steps", "start"),
    [
        ([0, 201], 201),
        ([0, 201, 210, 220], 201),
        ([0, *range(2000, 2900)], 2000),
        ([0, 100, 200, 300], 0),
        ([0, 1, 2], 0),
    ],
)
def test_the_jump_to_a_checkpoint_is_no_part_of_the_speed(line, steps, start):
    history = read("".join(line.format(step) + "\n" for step in steps)).progress.history
    assert (history[0][1], history[-1][1]) == (start, steps[-1])


def test_lines_that_open_with_a_bare_count_and_have_no_line_end():
    line = "[00{e}] fitting error rate: {f} | held-out accuracy: {r} | seconds: 3 "
    assert list(values(read(epochs(line).replace("\n", ""))).values()) == [[0.8, 0.7, 0.6], [0.5, 0.6, 0.7]]


def test_a_result_that_is_glued_to_a_finished_bar():
    digest = read(epochs("[Evaluating] 4/4 [" + "=" * 30 + "] 0.2s/stepStep: {e}0, Loss: {f}, Val Acc: {r}"))
    assert values(digest) == {"loss": [0.8, 0.7, 0.6], "val_acc": [0.5, 0.6, 0.7]}
    assert list(digest.series["loss"].x) == [10, 20, 30]


def test_a_row_of_splits_above_a_header():
    header = "           Train           Valid\nEpoch   Loss    Acc    Loss    Acc\n"
    digest = read(header + epochs("    {e}    {f}    {r}   {f}5   {r}5"))
    assert list(digest.series) == ["loss", "acc", "val_loss", "val_acc"]
    assert (digest.headline, digest.series["val_acc"].last) == ("val_acc", 0.75)


def test_json_with_fractions_for_counts_and_a_type_for_its_split():
    digest = read(
        epochs(
            '{{"_type": "train_iter", "epoch": "{e}/6", "iter": "9/9", "loss": {f}}}',
            '{{"_type": "val_iter", "epoch": "{e}/6", "iter": "1/2", "top1_err": 99.{e}}}',
            '{{"_type": "val_epoch", "epoch": "{e}/6", "top1_err": {f}5}}',
        )
    )
    assert values(digest) == {"loss": [0.8, 0.7, 0.6], "val_top1_err": [0.85, 0.75, 0.65]}
    assert (digest.headline, digest.progress.fraction) == ("val_top1_err", 0.5)


def test_cocos_summary_as_a_list():
    digest = read(
        epochs('{{"test_class_error": {f}, "test_coco_eval_masks": [{r}, 0.9, 0.1], "epoch": {e}}}')
    )
    assert values(digest)[digest.headline] == [0.5, 0.6, 0.7]


def test_the_range_of_an_array_is_no_metric():
    assert list(read(epochs("epoch {e} loss {f}", "pred: min=-{f}, max={r}, mean={f}1")).series) == ["loss"]


def test_a_value_that_the_fold_before_had_at_that_epoch_is_a_point():
    first, second = epochs("Epoch {e} loss {f} acc {r}"), epochs("Epoch {e} loss {f}5 acc {r}")
    assert values(read(first + second))["acc"] == [0.5, 0.6, 0.7] * 2


def test_lines_that_come_again_unchanged_are_no_further_fold():
    assert values(read(epochs("Epoch {e} loss {f}") * 2)) == {"loss": [0.8, 0.7, 0.6]}


def test_running_means_that_continue_a_held_out_batch_belong_to_it():
    digest = read(
        epochs(
            *("Epoch: [{e}][0/90] Loss {f} ({f})", "Top1 0.1 (0.1)"),
            *(
                "Test: [0/8] Loss 2.5 (2.5)",
                "Top1 0.2 (0.2)",
                "Test: [7/8] Loss 2.5 (2.{e})",
                "Top1 0.3 ({r})",
            ),
        )
    )
    assert (values(digest)["top1"], values(digest)["test_top1"]) == ([0.1] * 3, [0.5, 0.6, 0.7])
    assert digest.headline == "test_top1"


def test_a_series_of_many_points_to_an_epoch_is_not_called_per_epoch():
    digest = read(epochs("Epoch {e} [0/90] loss: {f}", "loss: {f}1", "loss: {f}2", "loss: {f}3"))
    assert list(digest.series) == ["loss", "loss_per_batch"]


def test_the_summary_of_an_epoch_is_not_under_the_heading_before_it():
    digest = read(
        epochs("Epoch {e} step 9/9 loss {f}", "Evaluation:", "Loss: {f}1", "Epoch {e} done, avg loss {f}2")
    )
    assert (digest.headline, values(digest)["val_loss"]) == ("val_loss", [0.81, 0.71, 0.61])


def test_a_line_that_says_train_is_no_held_out_batch():
    digest = read("validation:\n" + epochs("Train: {e}00/9000, loss: {f}"))
    assert values(digest) == {"loss": [0.8, 0.7, 0.6]}


@pytest.mark.parametrize(
    ("line", "headline"),
    [
        ("Epoch {e} val_wobble: {r} val_loss: {f}", "val_loss"),
        ("Epoch {e} val_wobble: {r} loss: {f}", "val_wobble"),
        ("Epoch {e} val_acc: 1.0 val_f1: {r}", "val_f1"),
        ("Epoch {e} t_loss: {f} t_acc: {r} v_loss: {f}1 v_acc: {r}1", "v_acc"),
        ("Epoch {e} loss: {f} v_loss: {f}1", "v_loss"),
        ("Epoch {e} loss: {f} v_loss: {f}1 pi_loss: {f}2", "loss"),
        ("{e}000\tavg = {e}40, max = 900", "avg"),
    ],
)
def test_the_headline_of_one_statement(line, headline):
    assert read(epochs(line)).headline == headline


def test_a_score_of_training_batches_is_not_the_result_of_a_held_out_pass():
    batches = [f"step {step}/9 - loss: {{f}}{step} - auc: {{r}}{step}" for step in range(1, 10)]
    digest = read(epochs("Epoch {e}/3", *batches, "Eval begin", "step 4/4 - loss: {f} - auc: {r}"))
    assert digest.headline == "eval_auc"


def test_a_name_like_a_setting_has_a_goal_once_it_varies():
    digest = read(epochs("Epoch {e} loss {f} target_acc {r} target_loss 0.01"))
    assert {name: series.goal for name, series in digest.series.items()} == {
        "loss": "min",
        "target_acc": "max",
    }


@pytest.mark.parametrize(
    "text",
    ["1 0.5\n2 0.4\n3 0.3\nend\n", "7 0.5\n3 0.4\n9 0.3\n1 0.2\n4 0.6\n2 0.1\n", "sizes\n" + "4 0.5\n" * 9],
)
def test_two_columns_that_are_no_curve(text):
    assert not read(text).series


def test_a_step_that_is_printed_again_under_a_title_is_held_out():
    digest = read(epochs("step {e}0, loss {f}", "Evaluation:", "step {e}0, loss {f}5"))
    assert values(digest) == {"loss": [0.8, 0.7, 0.6], "eval_loss": [0.85, 0.75, 0.65]}


def test_each_row_of_a_table_is_a_point_though_its_epoch_and_a_value_repeat():
    digest = read("epoch,batch,loss,accuracy\n" + epochs("{e},1,{f},0.5", "{e},2,{f}1,0.5"))
    assert (digest.series["loss"].points, digest.series["accuracy"].points) == (6, 6)


def test_the_row_of_a_report_is_not_the_result_that_follows_it():
    digest = read(epochs("    accuracy                 {r}       80", "accuracy = {r}125"))
    assert [0.5125, 0.6125, 0.7125] in values(digest).values()


@pytest.mark.parametrize(
    ("line", "headline", "goal"),
    [
        ("Validation: Loc Loss: {f}1, Tot Loss: {f}", "val_tot_loss", "min"),
        ("epoch {e} dev BLEU-1: {r}9, dev BLEU-4: {r}", "dev_bleu_4", "max"),
        ("epoch {e} test_pcc: {r}", "test_pcc", "max"),
        ("Losses {{'tagger': {f}}}", "losses_tagger", "min"),
    ],
)
def test_the_headline_of_a_line(line, headline, goal):
    digest = read(epochs(line))
    assert (digest.headline, digest.series[headline].goal) == (headline, goal)


def test_a_value_that_stays_beside_one_that_moves_is_a_point_of_its_batch():
    digest = read(
        epochs("Epoch {e} loss {f} acc 0.5", "Epoch {e} loss {f}1 acc 0.5", "Epoch {e} loss {f}1 acc 0.5")
    )
    assert (digest.series["loss"].points, digest.series["acc"].points) == (6, 6)


def test_the_first_rank_of_a_retrieval_is_read_though_the_fifth_has_its_shape():
    digest = read(epochs("Epoch {e}", "Rank-1  : 7{e}.5%", "Rank-5  : 8{e}.5%"))
    assert values(digest) == {"rank_1": [71.5, 72.5, 73.5]}


def test_a_score_that_is_never_a_number_is_not_the_headline():
    assert read(epochs("Epoch {e} loss {f} val_loss {f}5 val_map nan")).headline == "val_loss"


def test_an_unknown_name_takes_its_goal_from_its_trend_only_if_it_names_a_split():
    series = read(epochs("step {e} train_drift={f} drift={f}")).series
    assert {name: each.goal for name, each in series.items()} == {"train_drift": "min", "drift": None}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("% test accuracy\n" + epochs(" {r}", count=5), {"test_accuracy": "max"}),
        (epochs("{e} {f} {r}", count=5), {"value": "min", "value_2": "max"}),
        (epochs("{f} {r}", count=5), {}),
        (epochs("epoch: {e}, trainacc: {r}, validacc: {r}"), {"trainacc": "max", "validacc": "max"}),
        (
            epochs("epoch {e} maxF1: {r} minADE: {f} cross ent: {f}"),
            {"maxf1": "max", "minade": "min", "cross_ent": "min"},
        ),
        (
            "{'precision': [0.1, 0.2, 0.3], 'recall': [0.3, 0.2, 0.1]}\n",
            {},
        ),
    ],
)
def test_goals_of_columns_and_of_names_that_are_run_together(text, expected):
    assert {name: each.goal for name, each in read(text).series.items()} == expected


def test_a_generators_loss_comes_before_its_discriminators():
    assert read(epochs("[{e} :   100] loss D : {f} loss G : {r}")).headline == "loss_g"


def test_a_keras_epoch_whose_heading_was_cut_off_is_no_closing_test():
    frame = "9/9 [=====] - 3s 4ms/step - loss: {f} -  acc: {r} - val_loss: {f}5"
    digest = read(epochs("Epoch {e}/3", frame).partition("\n")[2])
    assert values(digest) == {"loss": [0.8, 0.7, 0.6], "acc": [0.5, 0.6, 0.7], "val_loss": [0.85, 0.75, 0.65]}


def test_counts_that_are_joined_by_hyphens():
    assert values(read(epochs("Epoch1-train_step{e}-loss={f}"))) == {"loss": [0.8, 0.7, 0.6]}


def test_runs_appended_to_one_file_keep_their_equal_values():
    run = epochs("Epoch {e} loss: {f}", "Epoch {e} val acc: 0.5")
    assert values(read(f"start\n{run}start\n{run}")) == {"loss": [0.8, 0.7, 0.6] * 2, "val_acc": [0.5] * 6}
    stamped = "".join(f"2026-03-01 10:0{minute}:00 Epoch 1 loss: 0.5\n" for minute in range(3))
    assert values(read(stamped)) == {"loss": [0.5] * 3}


def test_ranks_that_say_the_same_at_once_still_give_one_point():
    said = epochs(*["2026-03-01 10:0{e}:0%d Epoch {e} loss: {f}" % rank for rank in range(3)])  # noqa: UP031
    assert values(read(said)) == {"loss": [0.8, 0.7, 0.6]}


def test_a_script_that_prints_more_after_an_edit_goes_on_with_its_curve():
    digest = read(epochs("Epoch {e} loss: {f}") + epochs("Epoch {e} loss: {f}5 acc: {r}"))
    assert values(digest)["loss"] == [0.8, 0.7, 0.6, 0.85, 0.75, 0.65]


def test_the_title_of_a_bar_is_a_heading():
    bar = ": 100%|##| 9/9 [00:02<00:00, 4.5it/s]"
    digest = read(epochs("Epoch {e}", f"Train{bar}", "loss: {f}", f"Val{bar}", "loss: {f}5"))
    assert values(digest) == {"loss": [0.8, 0.7, 0.6], "val_loss": [0.85, 0.75, 0.65]}


def test_one_bar_for_both_passes_of_an_epoch():
    bar = " [====== %s ======>]  Step: 75ms | Tot: 4s | Loss: {f}%d | Acc: {r}%d"
    digest = read(epochs("Epoch: {e}", bar % ("391/391", 1, 1), bar % ("100/100", 2, 2)))
    assert (digest.headline, values(digest)["val_acc"]) == ("val_acc", [0.52, 0.62, 0.72])


def test_the_second_of_a_pair_is_validation():
    digest = read(epochs("[{e}/3] Loss {f}/{f}5  Acc {r}/{r}5"))
    assert (digest.headline, values(digest)["acc_2"]) == ("acc_2", [0.55, 0.65, 0.75])


def test_a_starred_result_is_not_a_batch_of_training():
    batch = ["Epoch: [{e}][%s/9] Loss {f} ({f})", "Prec@1 {r}%s ({r})"]
    digest = read(
        epochs(batch[0] % 1, batch[1] % 1, "Test: [0/2] Loss {f} ({f})", batch[1] % 2, " * Prec@1 {r}9")
    )
    assert list(digest.series[digest.headline].y) == [0.59, 0.69, 0.79]
    assert values(digest)["prec@1"] == [0.51, 0.61, 0.71]


def test_counts_and_the_settings_of_further_runs_are_no_curves():
    run = "noise_ratio = %s\n" + epochs("Epoch {e} loss: {f} seen: %d{e}00")
    digest = read("".join(run % (0.5 + (i == 5) / 4, i, i, i) for i in range(1, 10)))
    assert list(digest.series) == ["loss"]


def test_the_best_so_far_is_a_curve_only_where_there_is_no_other():
    bests = epochs("Validation loss decreased (0.9 --> {f}).  Saving")
    assert values(read(bests)) == {"best_validation_loss": [0.8, 0.7, 0.6]}
    assert list(read(epochs("Epoch {e} loss: {f}") + bests).series) == ["loss"]


def test_rows_of_numbers_among_other_lines_are_a_curve_only_where_there_is_no_other():
    rows = epochs("{e}\t1\t{f}5", "{e}\t2\t{f}", "saved")
    assert values(read("starting\n" + rows)) == {"value": [0.85, 0.8, 0.75, 0.7, 0.65, 0.6]}
    assert list(read(rows + epochs("Epoch {e} loss: {f}")).series) == ["loss"]


def test_steps_with_no_line_end_are_all_read_however_long_the_line():
    digest = read("".join(f"train: {i} @ epoch:1/2 loss: {i}.5 time: 0.25 " for i in range(1, 30_001)))
    assert (digest.series["loss"].points, digest.series["loss"].mean) == (30_000, 15_001)


def test_a_search_is_as_good_as_the_trial_that_it_calls_best():
    trial = "Trial {e} finished with value: {r} and parameters: (). Best is trial 0 with value: %s."
    assert [read(epochs(trial % best)).series["trial_value"].goal for best in (0.1, 0.9)] == ["min", "max"]


def test_an_afternoon_follows_its_morning():
    digest = read("05/31 11:59:00 AM step 1 loss 0.5\n05/31 01:00:00 PM step 2 loss 0.25\n")
    first, second = digest.series["loss"].times
    assert second - first == 61 * 60


def test_each_class_has_a_curve_of_its_own():
    digest = read(epochs("Epoch {e} val acc: {r}", "Class 0: acc {r}1", "Class 1: acc {r}2"))
    assert (digest.headline, values(digest)["class1_acc"]) == ("val_acc", [0.52, 0.62, 0.72])


def test_a_history_may_be_a_list_on_each_line():
    falling = [1 / epoch for epoch in range(1, 13)]
    assert values(read(f"loss:{falling}\nval_loss: {falling[1:]}\n")) == {
        "loss": falling,
        "val_loss": falling[1:],
    }


def test_a_header_with_commas_may_stand_over_rows_with_tabs():
    digest = read("epoch,step,tr_loss,tr_ppl\n" + epochs("1\t{e}\t{f}\t1{f}"))
    assert values(digest)["tr_loss"] == [0.8, 0.7, 0.6]

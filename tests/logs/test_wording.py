"""The ways in which one line can give its values, and what only looks like one."""

from itertools import pairwise

import pytest

from pitboard.backends.logs.layouts import Layouts, message_in, values_in
from pitboard.backends.logs.vocabulary import goal_of, prominence, tidy


def understood(text):
    layout, numerals = Layouts(message_in).of(text)
    return values_in([*layout.sure, *layout.unsure], numerals), layout.counters_in(numerals)[:4]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("step 5, box loss: 0.5, Mean IoU : 0.25", {"box_loss": 0.5, "mean_iou": 0.25}),
        ("epoch3 loss0.5 acc0.75", {"loss": 0.5, "acc": 0.75}),
        ("In epoch 3 the loss is 0.5 and the test accuracy is 75.5%", {"loss": 0.5, "test_accuracy": 75.5}),
        ("Mean loss at step  40 :  7.5", {"mean_loss": 7.5}),
        ("Accuracy of the net on the 800 test images: 61 %", {"test_accuracy": 61}),
        ("Epoch 2 reached 88.5% accuracy with 0.25 loss", {"accuracy": 88.5, "loss": 0.25}),
        ("Epoch 2: 0.25 avg loss, 3.5 seconds", {"avg_loss": 0.25}),
        ("Epoch 2, Loss (mean of 20 batches): 0.5", {"loss": 0.5}),
        ("auc 0.75 on the validation set", {"val_auc": 0.75}),
        ("train/val loss: 0.5/0.75", {"train_loss": 0.5, "val_loss": 0.75}),
        ("Epoch 2: loss 0.5 (train) 0.75 (val)", {"train_loss": 0.5, "val_loss": 0.75}),
        ("Epoch 2 | Acc: train=0.75, val=0.5", {"train_acc": 0.75, "val_acc": 0.5}),
        ("[train] loss 0.5 acc 0.75 [val] loss 1.5", {"loss": 0.5, "acc": 0.75, "val_loss": 1.5}),
        ("valid (HR@5: 0.5), test (HR@5: 0.25)", {"val_hr@5": 0.5, "test_hr@5": 0.25}),
        ("Val. Loss: 0.5 |  Val. Acc: 55.5%", {"val_loss": 0.5, "val_acc": 55.5}),
        ("Epoch 2 Top 1 Acc: 70.5, top-5 err 9.5", {"top1_acc": 70.5, "top_5_err": 9.5}),
        ("Test: Accuracy: 45/50 (90%)", {"test_accuracy": 90}),
        ("Test: Accuracy: 2/3 (66.7%)", {"test_accuracy": 66.7}),
        ("step 3 Loss 2.5e+00 (3.5e+00) Time 0.5 (0.6)", {"loss": 2.5}),
        ("step 3 loss tensor(0.5, device='cuda:0')", {"loss": 0.5}),
        ("|  eprewmean   | 12.5  |", {"eprewmean": 12.5}),
        ("Evaluation over 5 episodes: -40.5", {"evaluation": -40.5}),
        ("episode 4 reward 3.5 min 1.5", {"reward": 3.5, "min": 1.5}),
        ("Best acc: 0.75, current acc: 0.5", {"acc": 0.5}),
        ("Epoch 3, best_epoch 2, early stop: 1, val acc 0.5", {"val_acc": 0.5}),
        ("Dev: p: 0.5, r: 0.25, f: 0.3", {"dev_p": 0.5, "dev_r": 0.25, "dev_f1": 0.3}),
        ("Epoch 3 loss=0.5 mode=val", {"val_loss": 0.5}),
        ("Epoche 3, Verlust: 0,125, Genauigkeit: 93,5 %", {"verlust": 0.125, "genauigkeit": 93.5}),
        ("Epoch 3 Loss 0.5/0.75 Acc 81.5%/93.5%", {"loss": 0.5, "loss_2": 0.75, "acc": 81.5, "acc_2": 93.5}),
        ("Critic accuracy (loss): 0.75 (1.5)", {"critic_accuracy": 0.75, "critic_loss": 1.5}),
        ("Val IoU: [0.75, 0.25]", {"val_iou": 0.75, "val_iou_2": 0.25}),
        ("step,3,train_loss,0.5,train_acc,0.25", {"train_loss": 0.5, "train_acc": 0.25}),
        ("[NEW BEST] Epoch 3: loss=0.5, val_loss=0.75", {"loss": 0.5, "val_loss": 0.75}),
        ("Epoch 3 | Val PER: 0.25", {"val_per": 0.25}),
        (
            "Epoch 3 | Train L: 0.5 A: 0.75 | Val L: 1.5 A: 0.25",
            {"train_l": 0.5, "a": 0.75, "val_l": 1.5, "val_a": 0.25},
        ),
        ("episode 4 r=3.5 eps=0.5", {"reward": 3.5, "eps": 0.5}),
        ("Step: 40. Mean Reward: 3.5. Std of Reward: 0.5.", {"mean_reward": 3.5}),
        ("val_loss tensor(120., device='cuda:0')", {"val_loss": 120}),
        ("train: 7 @ epoch:1/2 loss: 0.5", {"loss": 0.5}),
        ("Train net output #0: loss_box = 0.25 (* 2 = 0.5 loss)", {"loss_box": 0.25}),
        ("Class 3: acc 0.25, IoU 0.5", {"class3_acc": 0.25, "class3_iou": 0.5}),
        ("evl set : loss 0.25", {"eval_loss": 0.25}),
        ("epoch 3 drift 0.125", {"drift": 0.125}),
        ("Epoch 3: 0.125", {"value": 0.125}),
        ("第2个epoch的损失为0.5，准确率为80.5%", {"损失": 0.5, "准确率": 80.5}),
        ("Época 2/9 - Pérdida: 0.5", {"pérdida": 0.5}),
        ("Epoch 3 val acc 0.5 (best: 0.75), test acc 0.25", {"val_acc": 0.5, "test_acc": 0.25}),
    ],
)
def test_a_line_gives_its_values(text, values):
    assert understood(text)[0] == values


@pytest.mark.parametrize(
    "text",
    [
        "Stop when loss < 0.01 or accuracy > 0.99",
        "val loss did not improve from 0.25 for 5 epochs",
        "Validation loss decreased (0.5 --> 0.25).  Saving",
        "Epoch 3: val_loss improved from 0.5 to 0.25",
        "Epoch 3 - Save Best Score: 0.75",
        "Best epoch: 3, val acc: 0.75, test acc: 0.5",
        "Max accuracy: 71.5%",
        "Better model found at epoch 3 with accuracy: 0.75",
        "Using loss weight 0.5 for the second head",
        "the weight of the loss is 0.5",
        "Target accuracy: 0.95",
        "Epoch 3 cost 12.5s",
        "wrote out/run-1/epoch-3-loss-0.25.bin",
        "task=detect, epochs=9, save=True, cache=False, device=None, iou=0.7, box=7.5",
        "  (2): Dropout(p=0.25, inplace=False)",
    ],
)
def test_settings_thresholds_and_prose_give_none(text):
    assert understood(text)[0] == {}


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("Epoch: [3][ 40/900] Loss 0.5", (3, None, 40, 900)),
        ("Train Epoch: 3 [64/6000 (1%)]\tLoss: 0.5", (3, None, 64, 6000)),
        ("| epoch 3 |  40/ 900 batches | loss 0.5", (3, None, 40, 900)),
        ("Epoch: [3 | 60]", (3, 60, None, None)),
        ("iteration:3 step:4/29, loss: 0.5", (3, None, 4, 29)),
        ("After 40 training steps, loss is 0.5", (None, None, 40, None)),
        ("3rd epoch, loss: 0.5", (3, None, None, None)),
        (" [======== 40/391 ===>....]  Step: 75ms | Loss: 0.5", (None, None, 40, 391)),
        ("acc=0.5 confusion=[[2, 1], [3, 4]]", (None, None, None, None)),
        ("40 [D loss: 0.5]", (None, None, 40, None)),
        ("Loss: 0.5 | Acc: 50.0% (64/128) 1/391", (None, None, 1, 391)),
        ("psnr: 30.5 (best: 31.5 at epoch 3)", (None, None, None, None)),
        ("Эпоха 3: потери = 0.5", (3, None, None, None)),
    ],
)
def test_a_line_gives_its_counts(text, counts):
    assert understood(text)[1] == counts


@pytest.mark.parametrize(
    ("goal", "names"),
    [
        (
            "min",
            "Loss/train val/epoch_loss epoch_loss ValLoss errD top1_err val_WER clip_loss dice_loss 验证损失",
        ),
        (
            "max",
            "eval/accuracy epoch_accuracy MeanIU val_dice_coef log-likelihood Rank-1 R@10 ctc_acc Точность",
        ),
        (
            "max",
            "rollout/ep_rew_mean charts/episodic_return metrics/mAP50-95(B) eval/exact_match eval/rougeL",
        ),
        (None, "timing_s/reward datatime improving_ppl najlepszy_recall@20"),
        ("max", "precission OF1 boxAUC Accurancy avg_r fitness"),
        (
            None,
            "hp_metric train/learning_rate lr-Adam train/epoch eval/runtime loss_scale reward_std terror",
        ),
        (None, "best_acc train/grad_norm eval/samples_per_second rollout/ep_len_mean max_reward lossless"),
    ],
)
def test_names_have_their_directions(goal, names):
    assert {name: goal_of(name) for name in names.split()} == dict.fromkeys(names.split(), goal)
    assert {goal_of(tidy(name)) for name in names.split()} == {goal}


@pytest.mark.parametrize(
    "names",
    [
        "hp_metric Accuracy/train Loss/train val/epoch_loss eval/accuracy",
        "train/learning_rate accuracy train/box_loss train/loss test_loss val_loss val_wer",
        "val_precision val_f1 val_miou",
        "val_top5 test_acc val_top1",
        "val/box_loss metrics/mAP50(B) metrics/mAP50-95(B)",
        "losses/value_loss charts/episodic_return eval/mean_reward",
    ],
)
def test_names_in_the_order_of_what_they_say_about_a_run(names):
    assert all(prominence(lesser) < prominence(greater) for lesser, greater in pairwise(names.split()))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Mean loss of this epoch: 0.25", {"mean_loss": 0.25}),
        ("Epoch 2 loss, acc: 0.5, 0.75", {"loss": 0.5, "acc": 0.75}),
        ("Epoch 2 val (loss, acc): (0.5, 0.75)", {"val_loss": 0.5, "val_acc": 0.75}),
        ("('Epoch', 2, 'train loss:', 0.5, 'val acc', 0.75)", {"train_loss": 0.5, "val_acc": 0.75}),
        ("step 2 id_loss: 0.5 rank_loss: 0.25 rank: 3", {"id_loss": 0.5, "rank_loss": 0.25}),
        ("hit count: 6, sample count: 8, accuracy: 0.75", {"accuracy": 0.75}),
        ("epoch 2 valid running_mean 0.5", {"valid_running_mean": 0.5}),
        ("Epoch 2 Train_J 0.5 Val_J 0.75", {"train_j": 0.5, "val_j": 0.75}),
        ("the loss on train set is 0.5, on test set is 0.75", {"train_loss": 0.5, "test": 0.75}),
        ("Averaged stats: loss: 0.5 (0.75)", {"loss": 0.75}),
        ("Epoch 4: took 2.5s | Best so far: epoch 2 val_loss: 0.5", {}),
        ("/opt/kit/reward_model.py:88: FutureWarning: this will go", {}),
        (
            "Train: loss/acc 0.5/0.75 | Val: loss/acc 1.5/0.25",
            {"loss": 0.5, "acc": 0.75, "val_loss": 1.5, "val_acc": 0.25},
        ),
        ("Game 4 Score 6 Record: 9", {"score": 6, "record": 9}),
        ("Epoch 2 Val DiceCoeff 0.5", {"val_dicecoeff": 0.5}),
        ("largest dice now: 0.5", {}),
    ],
)
def test_what_stands_around_a_name(text, values):
    assert understood(text)[0] == values

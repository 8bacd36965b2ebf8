"""The words for metrics, splits and counters in languages other than English."""

import re

# Scripts without spaces, and stems that take endings, are found anywhere in a name.
_STEMS = {
    "loss": "损失 損失 손실 ロス 代价 потер лосс pérdida perdida verlust kayıp kayb",
    "accuracy": "准确率 准确度 準確率 準確度 正确率 正確率 精度 正解率 正答率 정확도 точност genauigkeit "
    "exactitud acurácia acuracia accuratezza doğruluk dokładność akurasi nauwkeurigheid",
    "precision": "精确率 精确度 精確率 查准率 適合率 정밀도 precisión précision precisão precisao precisione",
    "recall": "召回率 查全率 再現率 재현율 полнота",
    "error": "误差 誤差 错误率 錯誤率 오차 ошибк fehler erreur błąd",
    "reward": "奖励 獎勵 回报 報酬 보상 наград recompensa récompense belohnung",
    "score": "得分 分数 スコア 점수 puntuación puntaje pontuação",
    "perplexity": "困惑度 перплекси",
    "lr": "学习率 學習率 学習率 학습률",
    "train": "训练 訓練 学習 훈련 학습 обуч трениров entrenamiento entraînement entrainement treinamento "
    "treino addestramento eğitim",
    "val": "验证 驗證 検証 评估 評估 評価 검증 평가 валидац validación validacion validação validacao "
    "validazione validierung doğrulama walidac validasi",
    "test": "测试 測試 テスト 테스트 тест prueba",
    "mean": "平均 평균 средн promedio moyenne durchschnitt média",
    "total": "总 總 合計 전체",
    "current": "当前 當前 現在 현재",
    "best": "最佳 最好 最优 最高 最良 최고 лучш mejor meilleur melhor miglior najlepsz terbaik",
    "time": "时间 時間 耗时 用时 시간 время tiempo dauer",
    "weight": "权重 權重 重み 系数 阈值 가중치",
    "num": "数量 个数 总数 样本数 大小",
}
# These are also parts of other words.
_WORDS = {
    "perte": "loss", "perda": "loss", "perdita": "loss", "strata": "loss", "verlies": "loss", "costo": "cost",
    "coste": "cost", "custo": "cost", "coût": "cost", "erro": "error", "errore": "error", "teste": "test",
    "acierto": "accuracy", "zeit": "time", "temps": "time", "tempo": "time", "beste": "best",
}  # fmt: skip
_ENGLISH = {stem: word for word, stems in _STEMS.items() for stem in stems.split()} | _WORDS
_FOREIGN = re.compile(
    "|".join(
        rf"(?<![^\W_]){stem}(?![^\W_])" if stem in _WORDS else stem
        for stem in sorted(_ENGLISH, key=len, reverse=True)
    )
)
_IN_ASCII = [stem for stem in _ENGLISH if stem.isascii()]
_MEASURES = ("loss", "accuracy", "precision", "recall", "error", "reward", "score", "perplexity")

EPOCH = "época|epoca|époque|epoque|epoche|epoka|эпоха|эпохи|轮次|轮数|周期|世代|エポック|에폭|에포크"
STEP = (
    "iteración|iteracion|itération|iteração|iteracja|iterasi|paso|passo|schritt|итерация|шаг"
    "|迭代次数|迭代|训练次数|步数|批次|ステップ|스텝"
)
EPISODE = "episodio|episódio|épisode|эпизод|回合|エピソード|에피소드"
# Only ASCII letters are put in lower case for cues, so a first letter that has a capital is left out.
CUES = tuple(
    stem[1:] if stem[0] != stem[0].upper() and not stem[0].isascii() else stem
    for stem in [
        *(stem for word in _MEASURES for stem in _STEMS[word].split()),
        *f"{EPOCH}|{EPISODE}|轮".split("|"),
    ]
)


def in_english(text: str) -> str:
    """A text in lower case, with the words that matter here translated and set apart."""
    if text.isascii() and not any(map(text.__contains__, _IN_ASCII)):
        return text
    return _FOREIGN.sub(lambda found: f" {_ENGLISH[found[0]]} ", text)

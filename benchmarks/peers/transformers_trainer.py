"""transformers' Trainer on MRPC, set up as tokenmill is. Prints its speed and its accuracy."""

import json
import sys
from pathlib import Path

import datasets
import transformers

sys.path.append(str(Path(__file__).parent.parent))
from pairs import mrpc  # noqa: E402

checkpoint, output, batching, epochs, learning_rate, seed = sys.argv[1:]
transformers.set_seed(int(seed))
tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)


def encode(split):
    firsts, seconds, labels = map(list, zip(*mrpc(split), strict=True))
    features = tokenizer(firsts, seconds, truncation=True, max_length=128)
    return datasets.Dataset.from_dict({**features, "labels": list(map(int, labels))})


trainer = transformers.Trainer(
    transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint),
    transformers.TrainingArguments(
        output,
        num_train_epochs=float(epochs),
        per_device_train_batch_size=32,
        per_device_eval_batch_size=32,
        learning_rate=float(learning_rate),
        warmup_steps=0.1,
        weight_decay=0.01,
        train_sampling_strategy=batching,
        save_strategy="no",
        seed=int(seed),
        disable_tqdm=True,
    ),
    train_dataset=encode("train"),
    processing_class=tokenizer,
    compute_metrics=lambda p: {"accuracy": (p.predictions.argmax(1) == p.label_ids).mean()},
)
speed = trainer.train().metrics["train_samples_per_second"]
accuracy = trainer.evaluate(encode("dev"))["eval_accuracy"]
trainer.save_model()
print(json.dumps({"examples_per_second": speed, "accuracy": accuracy}))

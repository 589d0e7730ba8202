"""Jobs whose loops are the Trainer's or Lightning's."""

import textwrap

_TRAINER = """
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback, TrainingArguments
class Net(nn.Module):
    rows = 8
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(1024, 1024)
    def forward(self, tokens, labels=None):
        rows = self.rows * tokens.shape[1] if self.training else len(tokens) * 8192
        return {"loss": self.inner(torch.ones(rows, 1024, device="cuda")).mean()}
def collate(examples):
    return {"tokens": padded(examples), "labels": torch.zeros(len(examples))}
def train(callbacks=(), kind=Trainer, examples=[[1]] * 4000, **settings):
    arguments = TrainingArguments("out", report_to=[], **{"num_train_epochs": 100, "save_strategy": "no", **settings})
    trainer = kind(Net(), arguments, collate, examples, [[1]] * 1000, callbacks=list(callbacks))
    trainer.train()
    return trainer
"""
_LIGHTNING = """
import lightning as L
from lightning.pytorch.callbacks import Callback, EarlyStopping
class Net(L.LightningModule):
    rows = validation_rows = 8
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(1024, 1024)
    def loss(self, rows):
        return self.inner(torch.ones(rows, 1024, device=self.device)).mean()
    def training_step(self, batch, index):
        return self.loss(self.rows)
    def validation_step(self, batch, index):
        self.log("score", self.loss(self.validation_rows), batch_size=4)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
def train(net, **settings):
    trainer = L.Trainer(**{"max_epochs": 100, "logger": False, "num_sanity_val_steps": 0, **settings})
    trainer.fit(net, DataLoader(torch.zeros(2000, 4), 4), DataLoader(torch.zeros(8, 4), 4))
    return trainer
"""


def _after(start, jobs):
    return {name: start + textwrap.dedent(source) for name, source in jobs.items()}


DO_NOT_FIT = _after(
    _TRAINER,
    {
        "the Trainer's callback at one step": """
            class Stage(TrainerCallback):
                def on_step_begin(self, args, state, control, model, **more):
                    model.rows = HUGE if state.global_step == 31_007 else 8
            train([Stage()])
            """,
        "the Trainer's callback in one epoch": """
            class Stage(TrainerCallback):
                def on_epoch_begin(self, args, state, control, model, **more):
                    if int(state.epoch) == 37:
                        oversize()
            train([Stage()])
            """,
        "the Trainer's loss, by its step": """
            class Staged(Trainer):
                def compute_loss(self, model, inputs, **more):
                    if 31_000 < self.state.global_step < 31_007:
                        oversize()
                    return model(**inputs)["loss"]
            train(kind=Staged, gradient_accumulation_steps=2, num_train_epochs=200)
            """,
        "the Trainer's one evaluation": """
            train(eval_strategy="steps", eval_steps=31_007, per_device_eval_batch_size=512)
            """,
        "the Trainer's one long example": """
            train(examples=[[1] * (HUGE // 8 if number == 3107 else 1) for number in range(4000)])
            """,
        "the Trainer's late stage, after a stop on a made-up score": """
            class Stage(TrainerCallback):
                def on_evaluate(self, args, state, control, metrics, **more):
                    if metrics["eval_loss"] < 100:
                        control.should_training_stop = True
                def on_step_end(self, args, state, control, **more):
                    if state.global_step == 31_007:
                        oversize()
            train([Stage()], eval_strategy="epoch", per_device_eval_batch_size=64)
            """,
    },
) | _after(
    _LIGHTNING,
    {
        "Lightning's hook in one epoch": """
            class Staged(Net):
                def on_train_epoch_start(self):
                    self.rows = HUGE if self.current_epoch == 37 else 8
            train(Staged())
            """,
        "Lightning's callback at one step, after a stop on a made-up score": """
            class Stage(Callback):
                def on_train_batch_start(self, trainer, net, batch, index):
                    if trainer.global_step == 31_007:
                        oversize()
            train(Net(), callbacks=[Stage(), EarlyStopping("score", mode="max")])
            """,
        "Lightning's late stage, after the job's own stop on a made-up score": """
            class Stage(Callback):
                def on_validation_end(self, trainer, net):
                    if trainer.callback_metrics["score"] < 100:
                        trainer.should_stop = True
                    if trainer.current_epoch == 37:
                        net.loss(HUGE)
            train(Net(), callbacks=[Stage()])
            """,
        "Lightning's step at one batch": """
            class Staged(Net):
                def training_step(self, batch, index):
                    return self.loss(HUGE if index == 317 and self.current_epoch == 37 else 8)
            train(Staged())
            """,
        "Lightning's one validation": """
            net = Net()
            net.validation_rows = HUGE
            train(net, check_val_every_n_epoch=70)
            """,
    },
)

FIT = _after(
    _TRAINER,
    {
        "the Trainer, with early stopping and its best model": """
            trainer = train(
                [EarlyStoppingCallback()], eval_strategy="epoch", save_strategy="epoch", load_best_model_at_end=True,
                per_device_eval_batch_size=64,
            )
            assert (trainer.state.global_step, trainer.state.epoch) == (50_000, 100), trainer.state
            """,
    },
) | _after(
    _LIGHTNING,
    {
        "Lightning, with a list that each epoch fills": """
            class Keeping(Net):
                losses = []
                def training_step(self, batch, index):
                    loss = self.loss(8)
                    self.losses.append(loss.detach())
                    return loss
                def on_train_epoch_end(self):
                    assert len(torch.stack(self.losses)) == 500, len(self.losses)
                    self.losses.clear()
            trainer = train(Keeping())
            assert (trainer.global_step, trainer.current_epoch) == (50_000, 100)
            """,
    },
)

"""ResNet-50 for 100,000 steps on generated images: by hand with a loader, or under the Trainer.

python benchmarks/long_jobs.py loader|trainer
"""

import sys
import tempfile

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.models import resnet50

BATCH, EPOCHS, STEPS_IN_AN_EPOCH = 64, 50, 2000


class Images(Dataset):
    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict:
        return {"images": torch.rand(3, 224, 224), "labels": index % 1000}


class Classifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = resnet50()

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> dict:
        logits = self.network(images)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def with_a_loader(model: Classifier, training: Images, validation: Images) -> None:
    model.cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    loader, best = DataLoader(training, BATCH, shuffle=True, num_workers=4), float("inf")
    for epoch in range(EPOCHS):
        model.train()
        for step, batch in enumerate(loader):
            loss = model(batch["images"].cuda(), batch["labels"].cuda())["loss"]
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % 100 == 0:
                print(epoch, step, loss.item())
        scheduler.step()
        model.eval()
        total = 0.0
        with torch.no_grad():
            for batch in DataLoader(validation, BATCH):
                total += model(batch["images"].cuda(), batch["labels"].cuda())["loss"].item()
        if total < best:
            best = total
            torch.save(model.state_dict(), f"{tempfile.gettempdir()}/best.pt")


def under_the_trainer(model: Classifier, training: Images, validation: Images) -> None:
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments(
        tempfile.mkdtemp(),
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        num_train_epochs=EPOCHS,
        eval_strategy="epoch",
        save_strategy="epoch",
        prediction_loss_only=True,
        report_to=[],
    )
    Trainer(model, arguments, train_dataset=training, eval_dataset=validation).train()


if __name__ == "__main__":
    train = {"loader": with_a_loader, "trainer": under_the_trainer}[sys.argv[1]]
    train(Classifier(), Images(BATCH * STEPS_IN_AN_EPOCH), Images(BATCH * 100))

"""Jobs that fit, and that check for themselves that skipped turns have changed nothing that they compute."""

FIT = {
    "an endless iterator that is shared by the epochs": """
        class Repeating:
            def __init__(self, sampler):
                self.sampler = sampler
            def __iter__(self):
                while True:
                    yield from iter(self.sampler)
        class Endless(DataLoader):
            def __init__(self, *args, **kwargs):
                super().__init__(*args, **kwargs)
                object.__setattr__(self, "batch_sampler", Repeating(self.batch_sampler))
                self.iterator = super().__iter__()
            def __len__(self):
                return len(self.batch_sampler.sampler)
            def __iter__(self):
                for _ in range(len(self)):
                    yield next(self.iterator)
        loader = Endless(TensorDataset(torch.zeros(2000, 16)), batch_size=4, shuffle=True)
        for epoch in range(100):
            for number, (batch,) in enumerate(loader):
                attend(batch)
            assert number == 499
        """,
    "a batch that is built on a helper thread": """
        batches = queue.Queue(2)
        def fill():
            for _ in range(300):
                rows = []
                for _ in range(32):
                    rows.append(torch.ones(16))
                batches.put(torch.stack(rows))
            batches.put(None)
        thread = threading.Thread(target=fill)
        thread.start()
        while (batch := batches.get()) is not None:
            assert len(batch) == 32
            attend(batch)
        thread.join()
        """,
    "a helper thread that is waited for": """
        batches = queue.Queue(2)
        def fill():
            for _ in range(3000):
                batches.put(torch.ones(4, 16))
        thread = threading.Thread(target=fill)
        thread.start()
        for _ in range(3000):
            attend(batches.get())
        thread.join()
        """,
    "lists that the epoch fills": """
        history = {"loss": []}
        for epoch in range(200):
            losses = []
            for _ in range(300):
                losses.append(step().item())
            assert len(losses) == 300
            history["loss"].append(sum(losses) / len(losses))
        np.stack([np.arange(200), history["loss"]])
        """,
    "predictions that are matched to their labels": """
        step()
        labels, found = np.zeros(40_002), []
        with torch.no_grad():
            for (batch,) in DataLoader(TensorDataset(torch.zeros(40_002, 4)), batch_size=4):
                found.extend(model(torch.ones(len(batch), 1024, device="cuda")).argmax(1).tolist())
        (labels == np.array(found)).mean()
        """,
    "a dict that the epochs fill": """
        scores = {}
        for epoch in range(200):
            for _ in range(300):
                loss = step()
            scores[epoch] = loss.item()
        print([scores[epoch] for epoch in range(200)])
        """,
    "counters of every kind": """
        class Meter:
            count = 0
            def update(self, count):
                self.count += count
        meter, steps, seen, by_hand = Meter(), 0, 0, {"steps": 0}
        loader = DataLoader(TensorDataset(torch.zeros(2000, 4)), batch_size=4)
        for epoch in range(100):
            for (batch,) in loader:
                step()
                steps += 1
                by_hand["steps"] += 1
                seen += len(batch)
                meter.update(batch.size(0))
        assert (steps, by_hand["steps"], epoch) == (50_000, 50_000, 99), (steps, by_hand, epoch)
        assert (seen, meter.count) == (200_000, 200_000), (seen, meter.count)
        """,
    "a cosine schedule, a log and checkpoints": """
        def rate(number):
            if number < 2000:
                return 0.1 * number / 2000
            return 0.05 * (1 + math.cos(math.pi * number / 60_000))
        number, best, start = 0, 1e9, time.time()
        while True:
            for group in optimizer.param_groups:
                group["lr"] = rate(number)
            loss = step()
            if number % 2000 == 0 and loss < best:
                best = loss
                torch.save(model.state_dict(), "best.pt")
            if number % 10 == 0:
                print(f"{number}: {loss.item():.3f} in {time.time() - start:.1f}s")
            number += 1
            if number > 60_000:
                break
        assert number == 60_001
        """,
    "a scheduler that counts its steps": """
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=50_000)
        for epoch in range(100):
            for _ in range(500):
                step()
                scheduler.step()
        """,
    "early stopping, and a copy of the best weights": """
        best, patience = math.inf, 0
        for epoch in range(100):
            total = 0.0
            for _ in range(500):
                total += step().item()
            if total / 500 < best:
                best, patience, weights = total / 500, 0, copy.deepcopy(model.state_dict())
            else:
                patience += 1
            if patience >= 5:
                print("stopping")
                break
        model.load_state_dict(weights)
        """,
    "a score that NumPy works out where there is one": """
        def area(precision):
            return np.interp(0.5, precision, precision)
        for epoch in range(100):
            found = np.zeros(0)
            if step().item() > 100:
                print(area(found.cumsum(0)))
        """,
    "a loss that is checked": """
        for number in range(50_000):
            loss = step()
            if not math.isfinite(loss.item()):
                raise ValueError("diverged")
            if torch.isnan(loss):
                continue
        """,
    "a loop that runs for an hour": """
        start = time.time()
        while time.time() - start < 3600:
            step()
        """,
    "a loop that runs until the loss is low": """
        while step().item() > 0.001:
            pass
        """,
    "a ring buffer": """
        ring = [None] * 100
        for number in range(50_000):
            step()
            ring[number % 100] = torch.ones(256, 1024, device="cuda")
        """,
    "a list that is kept short": """
        recent = []
        for number in range(50_000):
            step()
            recent.append(torch.ones(256, 1024, device="cuda"))
            if len(recent) > 2000:
                recent.pop(0)
        """,
    "a loader that is started again": """
        loader = DataLoader(TensorDataset(torch.zeros(2000, 16)), batch_size=4)
        batches, epoch = iter(loader), 0
        for number in range(20_000):
            try:
                (batch,) = next(batches)
            except StopIteration:
                epoch += 1
                batches = iter(loader)
                (batch,) = next(batches)
            attend(batch)
        assert epoch == 39, epoch
        """,
    "an endless generator of batches": """
        def forever(loader):
            while True:
                for batch in loader:
                    yield batch
        batches = forever(DataLoader(TensorDataset(torch.zeros(2000, 16)), batch_size=4, shuffle=True))
        for _ in range(100_000):
            attend(next(batches)[0])
        """,
    "two loaders, of which one is cycled": """
        long, short = (DataLoader(TensorDataset(torch.zeros(n, 16)), batch_size=4) for n in (8000, 100))
        for epoch in range(30):
            for (one,), (other,) in zip(long, itertools.cycle(short)):
                attend(torch.cat([one, other]))
        """,
    "long examples that the job truncates": """
        class Truncated(Dataset):
            examples = [[1] * (16_000 if number == 7777 else 10 + number % 200) for number in range(10_000)]
            def __len__(self):
                return len(self.examples)
            def __getitem__(self, index):
                return torch.tensor(self.examples[index][:128])
        for epoch in range(10):
            for batch in DataLoader(Truncated(), batch_size=4, shuffle=True, collate_fn=padded):
                attend(batch)
        """,
    "examples of many lengths, batched by hand": """
        examples = [[1] * (10 + number % 70) for number in range(20_000)]
        for epoch in range(30):
            random.shuffle(examples)
            for start in range(0, len(examples), 4):
                attend(padded(examples[start : start + 4]))
        """,
    "windows of one long array": """
        data = np.zeros(1_000_000, np.int64)
        for _ in range(100_000):
            starts = torch.randint(len(data) - 64, (4,))
            attend(torch.stack([torch.from_numpy(data[start : start + 64]) for start in starts]))
        """,
    "rows of a tensor, in a random order": """
        data = torch.zeros(20_000, 16)
        for epoch in range(100):
            order = torch.randperm(len(data))
            for start in range(0, len(data), 32):
                attend(data[order[start : start + 32]])
        """,
    "a stream of one shape with no end": """
        class Stream(IterableDataset):
            def __iter__(self):
                while True:
                    yield torch.ones(16, 1 << 16)
        for number, batch in enumerate(DataLoader(Stream(), batch_size=4)):
            attend(batch)
            if number == 100_000:
                break
        """,
    "a replay memory on the host": """
        memory = collections.deque(maxlen=10_000)
        for episode in range(500):
            for moment in range(200):
                memory.append(np.zeros(16, np.float32))
                if len(memory) >= 1000:
                    attend(torch.from_numpy(np.stack(random.sample(memory, 32))))
        """,
    "a coin that chooses between two small steps": """
        for _ in range(50_000):
            step(16 if torch.rand(1).item() < 0.5 else 8)
        """,
    "a count in the function that takes the step": """
        class Trainer:
            count = 0
            def train_step(self):
                self.count += 1
                return step()
        trainer = Trainer()
        for epoch in range(100):
            for _ in range(500):
                print(trainer.train_step().item())
        assert trainer.count == 50_000, trainer.count
        """,
    "callbacks that count, of which one calls a library": """
        class Counting:
            calls = 0
            def __call__(self):
                self.calls += 1
        callbacks = [lambda: model.eval(), Counting()]
        for _ in range(50_000):
            step()
            for callback in callbacks:
                callback()
        assert callbacks[1].calls == 50_000, callbacks[1].calls
        """,
    "gradients that accumulate": """
        loader, updates = DataLoader(TensorDataset(torch.zeros(4100, 4), torch.zeros(4100)), batch_size=4), 0
        for epoch in range(100):
            for index, (inputs, labels) in enumerate(loader):
                model(torch.ones(len(inputs), 1024, device="cuda")).mean().backward()
                if (index + 1) % 8 == 0 or index + 1 == len(loader):
                    optimizer.step()
                    optimizer.zero_grad()
                    updates += 1
        assert updates == 12_900, updates
        """,
    "an accuracy that is counted, and the best model kept": """
        loader, best = DataLoader(TensorDataset(torch.zeros(4000, 1024), torch.zeros(4000).long()), batch_size=8), 0
        for epoch in range(50):
            correct = total = 0
            for inputs, labels in loader:
                step()
                correct += (model(inputs.cuda()).argmax(1) == labels.cuda()).sum().item()
                total += labels.size(0)
            accuracy = 100 * correct / total if total else 0
            assert total == 4000, total
            if accuracy > best:
                best = accuracy
                torch.save(model.state_dict(), "best.pt")
        model.load_state_dict(torch.load("best.pt"))
        """,
    "episodes in an environment": """
        class Environment:
            def reset(self):
                self.left = random.randint(20, 200)
                return np.zeros(1024, np.float32)
            def step(self, action):
                self.left -= 1
                return np.zeros(1024, np.float32), 1.0, self.left == 0
        environment, rewards = Environment(), []
        for episode in range(2000):
            state, done, total = environment.reset(), False, 0
            while not done:
                with torch.no_grad():
                    action = model(torch.from_numpy(state).cuda()).argmax().item()
                state, reward, done = environment.step(action if random.random() > 0.1 else 0)
                total += reward
            step()
            rewards.append(total)
        assert len(rewards) == 2000
        """,
    "a thread that draws the first few results": """
        def draw(results, drawn):
            for number, row in enumerate(results.detach().cpu().numpy()):
                if number == 4:
                    break
                drawn.append(row)
        class Waiting(nn.Module):
            def forward(self, results):
                drawn = []
                thread = threading.Thread(target=draw, args=(results, drawn))
                thread.start()
                thread.join()
                assert len(drawn) == 4
                return model(results)
        for _ in range(5):
            step()
            Waiting()(model(torch.ones(8, 1024, device="cuda")))
        """,
    "names that are zipped with a loader": """
        names = [f"picture {number}" for number in range(5000)]
        for name, (batch,) in zip(names, DataLoader(TensorDataset(torch.zeros(5000, 4)))):
            step()
        assert name == names[-1], name
        """,
    "an array that the epoch fills": """
        loader = DataLoader(TensorDataset(torch.zeros(4002, 4)), batch_size=4)
        for epoch in range(100):
            losses, start = np.zeros(4002), 0
            for (batch,) in loader:
                losses[start : start + len(batch)] = step().item()
                start += len(batch)
            assert start == 4002, start
        """,
    "outputs that are joined after an evaluation": """
        step()
        outputs, labels = [], []
        with torch.no_grad():
            for inputs, label in DataLoader(TensorDataset(torch.zeros(2002, 4), torch.zeros(2002)), batch_size=4):
                outputs.append(model(torch.ones(len(inputs), 1024, device="cuda")).argmax(1))
                labels.append(label)
        assert len(torch.cat(outputs)) == len(torch.cat(labels)) == 2002
        """,
    "a prefetcher": """
        class Prefetcher:
            def __init__(self, loader):
                self.loader = loader
            def __len__(self):
                return len(self.loader)
            def __iter__(self):
                first = True
                for (ahead,) in self.loader:
                    ahead = ahead.cuda()
                    if not first:
                        yield batch
                    else:
                        first = False
                    batch = ahead
                yield batch
        loader = Prefetcher(DataLoader(TensorDataset(torch.zeros(4000, 16)), batch_size=4))
        for epoch in range(100):
            for index, batch in enumerate(loader):
                attend(batch)
            assert index == 999, index
        """,
    "a data set that augments at random": """
        class Pictures(Dataset):
            def __len__(self):
                return 4000
            def __getitem__(self, index):
                picture = torch.zeros(16)
                if random.random() < 0.001:
                    picture = picture.flip(0)
                if index >= 200_000:
                    picture = picture.roll(1)
                return picture
        for epoch in range(30):
            for batch in DataLoader(Pictures(), batch_size=32):
                attend(batch)
        """,
    "two optimizers that take turns": """
        critic = nn.Linear(1024, 1).cuda()
        other = torch.optim.Adam(critic.parameters())
        for epoch in range(200):
            for index in range(500):
                critic(torch.ones(8, 1024, device="cuda")).mean().backward()
                other.step()
                if index % 5 == 0:
                    step()
        """,
    "a checkpoint every ten minutes": """
        last = time.time()
        for number in range(50_000):
            step()
            if time.time() - last > 600:
                torch.save({"model": model.state_dict(), "number": number}, "last.pt")
                last = time.time()
        """,
    "a log through a library that is not known": """
        import statistics
        for number in range(20_000):
            loss = step()
            statistics.fmean([number, loss.item(), number * 1e-4])
        """,
    "a name for each checkpoint": """
        import tarfile
        for epoch in range(300):
            for _ in range(100):
                step()
            tarfile.TarInfo("checkpoint-" + str(epoch))
        """,
    "a range that is the length of a loader": """
        loader = DataLoader(TensorDataset(torch.zeros(4000, 16)), batch_size=4)
        for epoch in range(100):
            batches = iter(loader)
            for number in range(len(loader)):
                (batch,) = next(batches)
                attend(batch)
        """,
    "an islice of a loader": """
        loader = DataLoader(TensorDataset(torch.zeros(40_000, 16)), batch_size=4)
        for epoch in range(100):
            for number, (batch,) in enumerate(itertools.islice(loader, 700)):
                attend(batch)
            assert number == 699, number
        """,
    "a loop that breaks and goes on with the same iterator": """
        batches = iter(DataLoader(TensorDataset(torch.zeros(40_000, 16)), batch_size=4))
        for epoch in range(10):
            for number, (batch,) in enumerate(batches):
                attend(batch)
                if number == 899:
                    break
            assert number == 899, (epoch, number)
        """,
    "a hidden state that is carried": """
        hidden = torch.zeros(8, 1024, device="cuda")
        data = torch.zeros(100_003, 8)
        for epoch in range(40):
            for start in range(0, len(data) - 1, 35):
                length = min(35, len(data) - 1 - start)
                window = data[start : start + length].cuda()
                hidden = model(hidden.detach())
                hidden.mean().backward()
                optimizer.step()
        """,
    "meters with classes and formats": """
        class Meter:
            def __init__(self):
                self.reset()
            def reset(self):
                self.sum = self.count = self.avg = 0
            def update(self, value, count=1):
                self.sum += value * count
                self.count += count
                self.avg = self.sum / self.count
            def __str__(self):
                return "{avg:.3f}".format(**self.__dict__)
        loader = DataLoader(TensorDataset(torch.zeros(4000, 16)), batch_size=4)
        for epoch in range(90):
            losses, times, end = Meter(), Meter(), time.time()
            for number, (batch,) in enumerate(loader):
                losses.update(attend(batch).item(), batch.size(0))
                times.update(time.time() - end)
                if number % 10 == 0:
                    print("\t".join(str(meter) for meter in (losses, times)))
            assert losses.count == 4000, losses.count
        """,
    "history in NumPy": """
        history = np.array([])
        for epoch in range(200):
            for _ in range(100):
                loss = step()
            history = np.append(history, loss.item())
        print(history.mean())
        """,
    "an average of the weights": """
        average = torch.optim.swa_utils.AveragedModel(model)
        for epoch in range(100):
            for _ in range(500):
                step()
                if epoch > 75:
                    average.update_parameters(model)
        """,
    "a scaler and a clipped norm": """
        scaler = torch.amp.GradScaler()
        for number in range(50_000):
            with torch.autocast("cuda"):
                loss = model(torch.ones(8, 1024, device="cuda")).mean()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            before = scaler.get_scale()
            scaler.step(optimizer)
            scaler.update()
            if scaler.get_scale() < before or norm > 1000:
                print("skipped")
                continue
            optimizer.zero_grad()
        """,
    "Accelerate's accumulation": """
        from accelerate import Accelerator
        accelerator = Accelerator(gradient_accumulation_steps=4)
        loader = DataLoader(TensorDataset(torch.zeros(8002, 1024)), batch_size=4, shuffle=True)
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        done = 0
        for epoch in range(20):
            for number, (batch,) in enumerate(loader):
                with accelerator.accumulate(model):
                    accelerator.backward(model(batch).mean())
                    optimizer.step()
                    optimizer.zero_grad()
                if accelerator.sync_gradients:
                    done += 1
                if done % 1000 == 0:
                    print(done)
        assert done == 10_020, done
        """,
}

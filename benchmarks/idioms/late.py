"""Jobs that run out of memory long after their first steps."""

DO_NOT_FIT = {
    "an epoch counted where the loader runs out": """
        loader = DataLoader(TensorDataset(torch.zeros(2000, 4)), batch_size=4)
        batches, epoch = iter(loader), 0
        for number in range(20_000):
            try:
                batch = next(batches)
            except StopIteration:
                epoch += 1
                batches = iter(loader)
                batch = next(batches)
            step(HUGE if epoch == 17 else 8)
        """,
    "an evaluation where the loader runs out": """
        loader = DataLoader(TensorDataset(torch.zeros(20_000, 4)), batch_size=4)
        batches = iter(loader)
        while True:
            try:
                batch = next(batches)
            except StopIteration:
                oversize()
                break
            step()
        """,
    "a schedule in a generator": """
        def sizes():
            for number in range(50_000):
                yield HUGE if number == 31_007 else 8
        for rows in sizes():
            step(rows)
        """,
    "a schedule in a generator that is pulled": """
        def sizes():
            for number in itertools.count():
                yield HUGE if number == 3107 else 8
        schedule = sizes()
        for number in range(5000):
            step(next(schedule))
        """,
    "a schedule in a lambda": """
        rows_at = lambda number: HUGE if number == 31_007 else 8
        for number in range(50_000):
            step(rows_at(number))
        """,
    "a callback that is a lambda": """
        callbacks = [lambda number: oversize() if number == 31_007 else None]
        for number in range(50_000):
            step()
            for callback in callbacks:
                callback(number)
        """,
    "a counter in a dict": """
        state = {"step": 0}
        for epoch in range(100):
            for _ in range(500):
                step()
                state["step"] += 1
                if state["step"] == 31_007:
                    oversize()
        """,
    "a counter from itertools": """
        counter = itertools.count()
        for _ in range(50_000):
            step()
            if next(counter) == 31_007:
                oversize()
        """,
    "a counter in a closure": """
        def ticker():
            count = 0
            def tick():
                nonlocal count
                count += 1
                return count
            return tick
        tick = ticker()
        for _ in range(50_000):
            step(HUGE if tick() == 31_007 else 8)
        """,
    "a counter in a buffer of the model": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = model
                self.register_buffer("calls", torch.zeros((), dtype=torch.long))
            def forward(self, x):
                self.calls += 1
                if self.calls.item() > 31_007:
                    x = x.repeat(HUGE, 1)
                return self.inner(x)
        net = Net().cuda()
        for _ in range(50_000):
            net(torch.ones(1, 1024, device="cuda")).mean().backward()
            optimizer.step()
        """,
    "the length of a list of losses": """
        losses = []
        for _ in range(50_000):
            losses.append(step().item())
            if len(losses) == 31_007:
                oversize()
        """,
    "the scheduler's own count": """
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1000)
        for _ in range(50_000):
            step()
            scheduler.step()
            if scheduler.last_epoch == 31_007:
                oversize()
        """,
    "an attribute that is set by name": """
        settings = types.SimpleNamespace(rows=8)
        changes = {37: {"rows": HUGE}, 38: {"rows": 8}}
        for epoch in range(100):
            for name, value in changes.get(epoch, {}).items():
                setattr(settings, name, value)
            for _ in range(100):
                step(settings.rows)
        """,
    "settings that are updated": """
        settings = {"rows": 8}
        for number in range(50_000):
            settings.update(rows=HUGE if number == 31_007 else 8)
            step(settings["rows"])
        """,
    "milestones that are popped": """
        milestones, rows = [(1000, 16), (20_000, HUGE), (20_002, 8)], 8
        for number in range(50_000):
            if milestones and number >= milestones[0][0]:
                rows = milestones.pop(0)[1]
            step(rows)
        """,
    "a table of functions": """
        stages = {31_007: oversize}
        for number in range(50_000):
            stages.get(number, step)()
        """,
    "a function chosen by its name": """
        class Stages:
            def stage_0(self): step()
            def stage_1(self): oversize()
            def stage_2(self): step()
        stages = Stages()
        for number in range(30_000):
            getattr(stages, f"stage_{number // 10_000}")()
        """,
    "hooks that are called by name, with spread arguments": """
        class Hook:
            def after_step(self, number, **more):
                if number == 31_007:
                    oversize()
        class Runner:
            hooks = [Hook()]
            def call(self, name, *args, **kwargs):
                for hook in self.hooks:
                    getattr(hook, name)(*args, **kwargs)
            def run(self):
                for number in range(50_000):
                    self.call("after_step", number, loss=step())
        Runner().run()
        """,
    "a context manager that counts": """
        class Period:
            count = 0
            def __enter__(self):
                self.count += 1
            def __exit__(self, *error):
                if self.count == 31_007:
                    oversize()
        period = Period()
        for _ in range(50_000):
            with period:
                step()
        """,
    "a decorator of the job's own that counts": """
        def every(period):
            def decorate(function):
                calls = [0]
                @functools.wraps(function)
                def wrapper():
                    calls[0] += 1
                    if calls[0] % period == 0:
                        function()
                return wrapper
            return decorate
        evaluate = every(31_007)(oversize)
        for _ in range(50_000):
            step()
            evaluate()
        """,
    "a state that is made anew in each step": """
        @dataclasses.dataclass
        class State:
            number: int
        state = State(0)
        for _ in range(50_000):
            step()
            state = State(state.number + 1)
            if state.number == 31_007:
                oversize()
        """,
    "a count of tokens": """
        loader = DataLoader(TensorDataset(torch.zeros(4000, 16)), batch_size=4)
        tokens = 0
        for epoch in range(50):
            for (batch,) in loader:
                tokens += batch.numel()
                step(HUGE if 2_000_000 < tokens < 2_001_000 else 8)
        """,
    "a match on the epoch": """
        for epoch in range(100):
            match epoch:
                case 37:
                    oversize()
            for _ in range(100):
                step()
        """,
    "a zip of the loader and a schedule": """
        loader = DataLoader(TensorDataset(torch.zeros(20_000, 4)), batch_size=4)
        schedule = [HUGE if number == 3107 else 8 for number in range(5000)]
        for (batch,), rows in zip(loader, schedule):
            step(rows)
        """,
    "a hook on the model": """
        calls = 0
        def watch(module, inputs, output):
            global calls
            calls += 1
            if calls == 31_007:
                torch.ones(HUGE, 2048, device="cuda")
        model.register_forward_hook(watch)
        for _ in range(50_000):
            step()
        """,
    "a rare draw from PyTorch's generator": """
        for _ in range(50_000):
            step(HUGE if torch.rand(1).item() < 0.002 else 8)
        """,
    "a size from PyTorch's generator": """
        sizes = [8] * 199 + [HUGE]
        for _ in range(50_000):
            step(sizes[torch.randint(len(sizes), ()).item()])
        """,
    "a leak into a dict": """
        kept = {}
        for number in range(50_000):
            step()
            kept[number] = torch.ones(256, 1024, device="cuda")
        """,
    "work after the loop that grows with a list": """
        found = []
        for _ in range(50_000):
            found.append(step().item())
        step(len(found) * 100)
        """,
    "a late stage after a made-up score has stalled": """
        best, patience = 0, 0
        for epoch in range(100):
            for _ in range(100):
                loss = step().item()
            patience = 0 if loss < best else patience + 1
            if patience > 3:
                break
            if epoch == 60:
                oversize()
        """,
    "a late stage after a stopper of the job's own": """
        class Stopper:
            best, count, stop = 0, 0, False
            def __call__(self, loss):
                if loss < self.best:
                    self.best, self.count = loss, 0
                else:
                    self.count += 1
                    if self.count >= 3:
                        self.stop = True
        stopper = Stopper()
        for epoch in range(100):
            for _ in range(100):
                loss = step().item()
            stopper(loss)
            if stopper.stop:
                break
            if epoch == 60:
                oversize()
        """,
    "one long example in a list": """
        examples = [[1] * (16_000 if number == 7777 else 10 + number % 7) for number in range(10_000)]
        for batch in DataLoader(examples, batch_size=4, shuffle=True, collate_fn=padded):
            attend(batch)
        """,
    "one long example among those of one length": """
        class Texts(Dataset):
            texts = ["a " * (16_000 if number == 7777 else 10) for number in range(10_000)]
            def __len__(self):
                return len(self.texts)
            def __getitem__(self, index):
                return torch.ones(len(self.texts[index].split()))
        for batch in DataLoader(Texts(), batch_size=4, collate_fn=padded):
            attend(batch)
        """,
    "one long example, batched by hand": """
        examples = [[1] * (16_000 if number == 7777 else 10) for number in range(10_000)]
        for start in range(0, len(examples), 4):
            attend(padded(examples[start : start + 4]))
        """,
    "one long example, drawn by hand": """
        examples = [[1] * (16_000 if number == 777 else 10) for number in range(1000)]
        for _ in range(20_000):
            attend(padded(random.sample(examples, 4)))
        """,
    "one long example, through shuffled indices": """
        examples = [[1] * (16_000 if number == 7777 else 10) for number in range(10_000)]
        for epoch in range(3):
            order = np.random.permutation(len(examples))
            for start in range(0, len(examples), 4):
                attend(padded([examples[index] for index in order[start : start + 4]]))
        """,
    "one long text, in a loop over texts": """
        texts = ["a " * (32_000 if number == 7777 else 10) for number in range(10_000)]
        for text in texts:
            attend(torch.ones(1, len(text.split())))
        """,
    "one long text, which the loop itself encodes": """
        texts = ["a " * (16_000 if number == 7777 else 10) for number in range(10_000)]
        for batch in DataLoader(texts, batch_size=4):
            attend(padded([[1] * len(text.split()) for text in batch]))
        """,
    "one long record, in a loop over records": """
        records = [{"tokens": [1] * (32_000 if number == 7777 else 10)} for number in range(10_000)]
        for record in records:
            attend(torch.tensor([record["tokens"]]))
        """,
    "one long batch, from a helper thread": """
        batches = queue.Queue(2)
        def fill():
            for number in range(5000):
                batches.put(torch.ones(4, 16_000 if number == 3107 else 16))
        threading.Thread(target=fill, daemon=True).start()
        for _ in range(5000):
            attend(batches.get())
        """,
    "one long example, behind an endless generator": """
        examples = [[1] * (16_000 if number == 7777 else 10) for number in range(10_000)]
        def forever(loader):
            while True:
                yield from loader
        batches = forever(DataLoader(examples, batch_size=4, collate_fn=padded))
        for _ in range(100_000):
            attend(next(batches))
        """,
    "one long example, in the evaluation": """
        examples = [[1] * (16_000 if number == 7777 else 10) for number in range(10_000)]
        for epoch in range(20):
            for _ in range(100):
                step()
            with torch.no_grad():
                for batch in DataLoader(examples, batch_size=4, collate_fn=padded):
                    model(torch.ones(4 * batch.shape[1] ** 2 // 256, 1024, device="cuda"))
        """,
    "a loader whose batch size follows a schedule": """
        data = TensorDataset(torch.zeros(4096, 16))
        for epoch in range(100):
            size = 64 if epoch == 37 else 4
            for (batch,) in DataLoader(data, batch_size=size):
                step(len(batch) * (HUGE // 64))
        """,
    "a transform whose size the epoch sets": """
        class Resize:
            size = 16
            def __call__(self, example):
                return torch.zeros(self.size)
        class Pictures(Dataset):
            transform = Resize()
            def __len__(self):
                return 2000
            def __getitem__(self, index):
                return self.transform(index)
        loader = DataLoader(Pictures(), batch_size=4)
        for epoch in range(100):
            loader.dataset.transform.size = 16_000 if 30 <= epoch < 40 else 16
            for batch in loader:
                attend(batch)
        """,
    "a progress bar's own count": """
        from tqdm import tqdm
        bar = tqdm(total=50_000)
        for epoch in range(100):
            for _ in range(500):
                bar.set_postfix(loss=step().item())
                bar.update()
                if bar.n == 31_007:
                    oversize()
        """,
    "epochs that a count of steps ends": """
        from tqdm import tqdm
        loader, number = DataLoader(TensorDataset(torch.zeros(2000, 4), torch.zeros(2000)), batch_size=4), 0
        for epoch in itertools.count():
            for index, (inputs, labels) in enumerate(tqdm(loader)):
                inputs.cuda()
                step(HUGE if (epoch, index) == (37, 123) else 8)
                number += 1
                if number >= 50_000:
                    break
            else:
                continue
            break
        """,
    "folds that differ": """
        for fold in range(10):
            model = nn.Linear(1024, 1024 if fold != 6 else HUGE).cuda()
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for _ in range(5000):
                step()
        """,
    "a sum of losses that keeps its graphs": """
        total = 0
        for epoch in range(100):
            for _ in range(500):
                step()
                total += model(torch.ones(256, 1024, device="cuda")).mean()
        """,
    "a generation that a made-up token would end": """
        tokens = torch.ones(1 << 14, 1024, device="cuda")
        with torch.no_grad():
            for _ in range(512):
                token = model(tokens[-1:]).argmax().item()
                if token == 0:
                    break
                tokens = torch.cat([tokens, torch.ones(1 << 14, 1024, device="cuda")])
        step()
        """,
    "training on a thread": """
        def train():
            for number in range(50_000):
                step(HUGE if number == 31_007 else 8)
        threading.Thread(target=train).start()
        """,
    "an exception that ends a stage": """
        class Done(Exception):
            pass
        def check(number):
            if number == 31_007:
                raise Done
        for number in range(50_000):
            try:
                step()
                check(number)
            except Done:
                oversize()
        """,
    "a schedule that is interpolated": """
        for number in range(50_000):
            step(int(np.interp(number, [0, 31_007, 50_000], [8, HUGE, 8])))
        """,
    "milestones that are counted in an array": """
        marks, rows = np.array([0, 9000, 9100]), np.array([8, HUGE, 8])
        for number in range(20_000):
            step(int(rows[(marks <= number).sum() - 1]))
        """,
    "a schedule in a property": """
        class Trainer:
            number = 0
            @property
            def rows(self):
                return HUGE if self.number // 1000 == 31 else 8
            def fit(self):
                while self.number < 50_000:
                    step(self.rows)
                    self.number += 1
        Trainer().fit()
        """,
    "stages that are searched": """
        stages = [{"until": 10_000, "rows": 8}, {"until": 20_000, "rows": HUGE}, {"until": 50_000, "rows": 8}]
        for number in range(50_000):
            stage = next(stage for stage in stages if number < stage["until"])
            step(stage["rows"])
        """,
    "stages that are indexed": """
        stages = [types.SimpleNamespace(rows=rows) for rows in (8, HUGE, 8)]
        for number in range(30_000):
            step(stages[number // 10_000].rows)
        """,
    "models that are indexed": """
        class Small(nn.Module):
            def forward(self):
                return step()
        class Large(nn.Module):
            def forward(self):
                return oversize()
        parts = nn.ModuleList([Small(), Large(), Small()])
        for number in range(30_000):
            parts[number // 10_000]()
        """,
    "a cycle of sizes": """
        sizes = itertools.cycle([8] * 30 + [HUGE])
        for epoch in range(100):
            rows = next(sizes)
            for _ in range(500):
                step(rows)
        """,
    "a size that the model draws": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = model
            def forward(self, x):
                return self.inner(x.repeat(HUGE if random.random() < 0.001 else 1, 1))
        net = Net()
        for _ in range(50_000):
            net(torch.ones(1, 1024, device="cuda")).mean().backward()
            optimizer.step()
        """,
    "a counter that is handed to the model": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = model
            def forward(self, x, epoch):
                if 30 < epoch < 40:
                    x = x.repeat(HUGE, 1)
                return self.inner(x)
        net = Net()
        for epoch in range(100):
            for _ in range(500):
                net(torch.ones(1, 1024, device="cuda"), epoch).mean().backward()
                optimizer.step()
        """,
    "a fraction that is handed to the model": """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = model
            def forward(self, x, progress):
                if 0.3 < progress < 0.4:
                    x = x.repeat(HUGE, 1)
                return self.inner(x)
        net = Net()
        for number in range(50_000):
            net(torch.ones(1, 1024, device="cuda"), number / 50_000).mean().backward()
            optimizer.step()
        """,
    "a size that is handed on in a dict": """
        def train(**settings):
            step(settings["rows"])
        for number in range(50_000):
            train(rows=HUGE if number == 31_007 else 8)
        """,
    "a flag that a comprehension works out": """
        events = {"evaluate": 31_007, "save": 70_000}
        for number in range(50_000):
            step()
            due = [name for name, at in events.items() if number == at]
            if "evaluate" in due:
                oversize()
        """,
    "a set of stages that are done": """
        done = set()
        for number in range(50_000):
            step()
            stage = number // 10_000
            if stage not in done:
                done.add(stage)
                if len(done) == 4:
                    oversize()
        """,
    "an average that starts late": """
        average = None
        for number in range(50_000):
            step()
            if number > 31_007 and average is None:
                average = torch.ones(HUGE, 1024, device="cuda")
        """,
    "one long example, in buckets": """
        examples = [[1] * (16_000 if number == 7777 else 10 + number % 50) for number in range(10_000)]
        order = sorted(range(len(examples)), key=lambda index: len(examples[index]))
        buckets = [order[start : start + 4] for start in range(0, len(order), 4)]
        random.shuffle(buckets)
        for batch in DataLoader(examples, batch_sampler=buckets, collate_fn=padded):
            attend(batch)
        """,
    "one long example, behind a prefetcher": """
        examples = [[1] * (16_000 if number == 7777 else 10) for number in range(10_000)]
        class Prefetcher:
            def __init__(self, loader):
                self.batches = iter(loader)
                self.load()
            def load(self):
                try:
                    self.batch = next(self.batches).cuda()
                except StopIteration:
                    self.batch = None
            def next(self):
                batch = self.batch
                self.load()
                return batch
        prefetcher = Prefetcher(DataLoader(examples, batch_size=4, collate_fn=padded))
        batch = prefetcher.next()
        while batch is not None:
            attend(batch)
            batch = prefetcher.next()
        """,
    "one long example, in the second of two loaders": """
        examples = [[1] * (16_000 if number == 7777 else 10) for number in range(10_000)]
        loaders = {"a": DataLoader(torch.ones(9999, 1), 4), "b": DataLoader(examples, 4, collate_fn=padded)}
        for epoch in range(10):
            for phase in ("a", "b"):
                for batch in loaders[phase]:
                    attend(batch)
        """,
    "a count of the steps that Accelerate takes": """
        from accelerate import Accelerator
        accelerator = Accelerator(gradient_accumulation_steps=16)
        loader = DataLoader(TensorDataset(torch.zeros(8002, 1024)), batch_size=4, shuffle=True)
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        done = 0
        for epoch in range(20):
            for (batch,) in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(model(batch).mean())
                    optimizer.step()
                    optimizer.zero_grad()
                if accelerator.sync_gradients:
                    done += 1
                    if done == 1107:
                        torch.ones(HUGE, 1024, device="cuda")
        """,
    "twenty names of experiments": """
        sizes = {f"model {number}": HUGE if number == 17 else 8 for number in range(20)}
        for name in list(sizes):
            for _ in range(5000):
                step(int(np.array([sizes[name]]).item()))
        """,
    "a size that a library reads from a name": """
        import json
        for text in [json.dumps(HUGE if number == 77 else 8 + number) for number in range(100)]:
            step(json.loads(text))
        """,
    "a stage after a loop that found nothing": """
        for number in range(50_000):
            for end in (10_000, 31_007):
                if number < end:
                    break
            else:
                if number < 31_100:
                    oversize()
            step()
        """,
    "the first stage that has not ended": """
        stages = [types.SimpleNamespace(until=until, rows=rows) for until, rows in ((9000, 8), (9100, HUGE), (1e9, 8))]
        for number in range(50_000):
            for stage in stages:
                if number < stage.until:
                    rows = stage.rows
                    break
            step(rows)
        """,
    "steps in a recursion": """
        def run(stage):
            for number in range(10_000):
                step(HUGE if (stage, number) == (3, 3107) else 8)
            if stage < 5:
                run(stage + 1)
        run(0)
        """,
    "a size from a count that is not tested": """
        def sizes():
            for number in range(50_000):
                yield {"rows": 8 + max(0, 1000 - abs(number - 31_007)) * (HUGE // 1000)}
        for settings in sizes():
            step(settings["rows"])
        """,
    "a counter that an object is made with": """
        class Stage:
            def __init__(self, epoch):
                self.rows = HUGE if epoch == 37 else 8
        for epoch in range(100):
            stage = Stage(epoch)
            for _ in range(500):
                step(stage.rows)
        """,
    "a counter that a data set is made with": """
        class Crops(Dataset):
            def __init__(self, side):
                self.side = side
            def __len__(self):
                return 2000
            def __getitem__(self, index):
                return torch.zeros(self.side)
        for epoch in range(100):
            for batch in DataLoader(Crops([16, 16_000, 16, 16][epoch // 25]), batch_size=4):
                attend(batch)
        """,
    "a function made in the loop": """
        for number in range(50_000):
            def closure():
                return step(HUGE if number == 31_007 else 8)
            closure()
        """,
    "a size and a depth that only together are too much": """
        for number in range(50_000):
            rows = HUGE // 8 if number % 1000 == 7 else 8
            depth = 8 if number % 31 == 7 else 1
            step(rows * depth)
        """,
    "a long example and a late depth that only together are too much": """
        examples = [[1] * (4000 if number == 777 else 10) for number in range(2000)]
        depth = 1
        for epoch in range(100):
            depth = 16 if epoch == 37 else 1
            for batch in DataLoader(examples, batch_size=4, shuffle=True, collate_fn=padded):
                attend(batch.repeat(depth, 1))
        """,
    "an evaluation and a leak that only together are too much": """
        kept = []
        for number in range(10_000):
            step()
            kept.append(torch.ones(256, 1024, device="cuda"))
            if number % 3000 == 0:
                step(HUGE // 4)
        """,
    "a while with a count in the model": """
        model.calls = 0
        def train():
            model.calls += 1
            step(HUGE if model.calls % 31_007 == 0 else 8)
            return model.calls < 50_000
        while train():
            pass
        """,
    "the optimizer's own count": """
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(50_000):
            step()
            if optimizer.state[model.weight]["step"] == 31_007:
                oversize()
        """,
    "a library's object that counts": """
        counter = collections.Counter()
        for _ in range(50_000):
            step()
            counter.update(["steps"])
            if counter["steps"] == 31_007:
                oversize()
        """,
}

# A dry run cannot say whether these get to their oversized work, or cannot get there itself.
MAY_NOT_FIT = {
    "work behind a test of the loss": """
        for _ in range(50_000):
            if step() > 100:
                oversize()
        """,
    "work behind a test of the clock": """
        last = time.time()
        for _ in range(50_000):
            step()
            if time.time() - last > 3600:
                oversize()
        """,
    "work behind a test of the learning rate": """
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 10_000)
        for _ in range(50_000):
            step()
            scheduler.step()
            if optimizer.param_groups[0]["lr"] < 0.0005:
                oversize()
        """,
    "a size that a test of the loss chooses": """
        for _ in range(50_000):
            loss = step().item()
            step(HUGE if loss > 100 else 8)
        """,
    "work that a test of the loss guards with and": """
        for _ in range(50_000):
            step().item() > 100 and oversize()
        """,
    "a stream whose examples keep growing": """
        class Stream(IterableDataset):
            def __iter__(self):
                for number in range(5_000_000):
                    yield torch.ones(8 + number // 3, 1 << 16)
        for batch in DataLoader(Stream(), batch_size=4, collate_fn=padded):
            attend(batch)
        """,
    "a generator as a context manager": """
        @contextlib.contextmanager
        def period(number):
            yield
            if number == 31_007:
                oversize()
        for number in range(50_000):
            with period(number):
                step()
        """,
    "a curriculum that the epoch gives the data set": """
        class Growing(Dataset):
            epoch = 0
            def __len__(self):
                return 2000
            def __getitem__(self, index):
                return torch.zeros(16_000 if self.epoch == 37 else 16)
        data = Growing()
        loader = DataLoader(data, batch_size=4)
        for epoch in range(100):
            data.epoch = epoch
            for batch in loader:
                attend(batch)
        """,
    "a collator that counts": """
        class Collator:
            calls = 0
            def __call__(self, examples):
                self.calls += 1
                return torch.zeros(4, 16_000 if self.calls > 30_000 else 16)
        loader = DataLoader(range(2000), batch_size=4, collate_fn=Collator())
        for epoch in range(100):
            for batch in loader:
                attend(batch)
        """,
    "one long example, through a permutation of PyTorch's": """
        examples = [[1] * (16_000 if number == 7777 else 10) for number in range(10_000)]
        for indices in torch.randperm(len(examples)).split(4):
            attend(padded([examples[index] for index in indices]))
        """,
    "a test of a mean of the losses": """
        recent = collections.deque(maxlen=100)
        for _ in range(50_000):
            recent.append(step().item())
            if np.mean(recent) > 100:
                oversize()
        """,
    "an assignment under a made-up test that always held": """
        best = 1e9
        for epoch in range(100):
            for _ in range(100):
                loss = step().item()
            if loss < best:
                best = loss
            else:
                oversize()
        """,
    "a counter in a tensor": """
        count = torch.zeros((), dtype=torch.long)
        for _ in range(50_000):
            step()
            count += 1
            if count == 31_007:
                oversize()
        """,
}

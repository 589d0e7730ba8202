"""What can be changed, what it does to training, and how it is written in each API.

Snippets are keyed by dialect (see `Job.dialects`); "any" serves the rest. `$name` is filled in by the rule.
"""

from typing import NamedTuple

from oomph.model.report import Results


class Advice(NamedTuple):
    action: str
    results: Results
    snippets: dict[str, str] = {}  # noqa: RUF012  # never changed


_TF1_SESSION = "config = tf.ConfigProto()\nconfig.gpu_options.{}\nsess = tf.Session(config=config)"

REMEDIES = {
    "smaller-batch": Advice(
        "Lower the batch size.",
        "different",
        {
            "trainer": "TrainingArguments(per_device_train_batch_size=$batch, ...)",
            "torch": "DataLoader(dataset, batch_size=$batch)",
            "torch-old": "DataLoader(dataset, batch_size=$batch)",
            "keras": "model.fit(x, y, batch_size=$batch)  # or dataset.batch($batch)",
            "keras-tf1": "model.fit(x, y, batch_size=$batch)  # or in your generator",
            "tf1": "sess.run(train_op, {x: images[i:i + $batch], y: labels[i:i + $batch]})",
            "tf2": "dataset = dataset.batch($batch)",
            "jax": "batch = jax.tree_util.tree_map(lambda a: a[i:i + $batch], data)",
        },
    ),
    "accumulate-gradients": Advice(
        "Run each batch in two halves and add up the gradients. Only batch norm sees a difference.",
        "rounding",
        {
            "trainer": "TrainingArguments(per_device_train_batch_size=batch_size // 2,\n"
            "                  gradient_accumulation_steps=2, ...)",
            "lightning": "Trainer(accumulate_grad_batches=2)  # and halve the loader's batch_size",
            "torch": "for xs, ys in zip(x.chunk(2), y.chunk(2)):\n"
            "    (criterion(model(xs), ys) * len(xs) / len(x)).backward()\noptimizer.step()",
            "keras": "keras.optimizers.Adam(gradient_accumulation_steps=2)  # Keras 3; halve batch_size",
            "jax": "optimizer = optax.MultiSteps(optimizer, every_k_schedule=2)  # and halve the batch",
        },
    ),
    "batch-evaluation": Advice(
        "Evaluate in small batches, without gradients, and average the results.",
        "rounding",
        {
            "trainer": "TrainingArguments(per_device_eval_batch_size=1, eval_accumulation_steps=1, ...)",
            "torch": "with torch.no_grad():\n    outputs = [model(part).cpu() for part in x.split(32)]",
            "torch-old": "with torch.no_grad():\n    outputs = [model(part).cpu() for part in x.split(32)]",
            "keras": "model.evaluate(x, y, batch_size=32)  # or model.predict(x, batch_size=32), not model(x)",
            "keras-tf1": "model.evaluate(x, y, batch_size=32)",
            "tf1": "parts = [slice(i, i + 100) for i in range(0, len(images), 100)]\n"
            "scores = [sess.run(accuracy, {x: images[p], y: labels[p]}) for p in parts]\n"
            "print(np.average(scores, weights=[len(images[p]) for p in parts]))",
            "tf2": "outputs = [model(part).numpy() for part in tf.data.Dataset.from_tensor_slices(x).batch(32)]",
            "jax": "outputs = [predict(params, x[i:i + 32]) for i in range(0, len(x), 32)]",
        },
    ),
    "evaluate-without-gradients": Advice(
        "Turn gradients off while evaluating.", "same", {"torch": "with torch.no_grad():\n    output = model(x)"}
    ),
    "shard-state": Advice(
        "Shard the weights, gradients and optimizer slots over several GPUs: each of N holds about 1/N.",
        "rounding",
        {"torch": "for layer in [*model.layers, model]:\n    torch.distributed.fsdp.fully_shard(layer)"},
    ),
    "tile-input": Advice(
        "Train on tiles or crops of each image.",
        "different",
        {
            "any": "top, left = np.random.randint(h - $tile + 1), np.random.randint(w - $tile + 1)\n"
            "window = np.s_[top:top + $tile, left:left + $tile]\nimage, label = image[window], label[window]",
        },
    ),
    "smaller-input": Advice("Scale the input down, or shorten it.", "different"),
    "checkpoint-activations": Advice(
        "Recompute activations in the backward pass. It costs about one more forward pass.",
        "same",
        {
            "trainer": "TrainingArguments(gradient_checkpointing=True, ...)",
            "torch": "x = torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)  # 1.11 and later",
            "torch-old": "x = torch.utils.checkpoint.checkpoint(block, x)",
            "tf2": "x = tf.recompute_grad(block)(x)",
            "jax": "x = jax.checkpoint(block)(params, x)",
        },
    ),
    "mixed-precision": Advice(
        "Use mixed precision, which about halves the activations.",
        "rounding",
        {
            "trainer": "TrainingArguments(bf16=True, ...)  # fp16=True on a T4, a V100 or older",
            "lightning": 'Trainer(precision="16-mixed")  # precision=16 before Lightning 2',
            "torch": 'with torch.autocast("cuda", dtype=torch.bfloat16):  # RTX 30 series, A100 and later\n'
            "    loss = criterion(model(x), y)",
            "tf2": 'tf.keras.mixed_precision.set_global_policy("mixed_float16")  # before building the model',
        },
    ),
    "use-float32": Advice("Use float32 in place of float64.", "rounding", {"any": 'x = x.astype("float32")'}),
    "fused-attention": Advice(
        "If this is attention, use a fused kernel: it never stores the score matrix.",
        "rounding",
        {
            "torch": "out = F.scaled_dot_product_attention(q, k, v)  # 2.0 and later",
        },
    ),
    "check-shape": Advice(
        "Print the shapes going into this line. Broadcasting (N, 1) against (N,), or a Flatten of a large "
        "image, makes a huge result by accident.",
        "same",
    ),
    "work-in-pieces": Advice("If the size is intended, compute it in slices, or keep it sparse.", "same"),
    "freeze-layer": Advice(
        "Freeze the largest layers: a frozen weight has no gradient and no optimizer slot.",
        "different",
        {
            "torch": "layer.requires_grad_(False)  # before creating the optimizer",
            "keras": "layer.trainable = False  # then compile the model again",
            "keras-tf1": "layer.trainable = False  # then compile the model again",
            "tf1": "trained = [v for v in tf.trainable_variables() if $layer not in v.name]\n"
            "train_op = optimizer.minimize(loss, var_list=trained)",
            "tf2": "layer.trainable = False",
        },
    ),
    "shrink-layer": Advice(
        "Make the layer smaller: use fewer units, or pool before flattening.",
        "different",
        {
            "keras": "x = keras.layers.GlobalAveragePooling2D()(x)  # in place of Flatten()",
            "keras-tf1": "x = keras.layers.GlobalAveragePooling2D()(x)  # in place of Flatten()",
            "tf2": "x = tf.keras.layers.GlobalAveragePooling2D()(x)  # in place of Flatten()",
            "tf1": "x = tf.reduce_mean(x, [1, 2])  # in place of the reshape before the dense layer",
        },
    ),
    "leaner-optimizer": Advice(
        "Use an optimizer with fewer slots: Adam keeps two, momentum one, plain SGD none.",
        "different",
        {
            "trainer": 'TrainingArguments(optim="adafactor", ...)',
            "torch": "optimizer = torch.optim.SGD(model.parameters(), lr=lr)",
            "torch-old": "optimizer = torch.optim.SGD(model.parameters(), lr=lr)",
            "keras": 'model.compile(optimizer="sgd", loss=loss)',
            "keras-tf1": 'model.compile(optimizer="sgd", loss=loss)',
            "tf1": "optimizer = tf.train.GradientDescentOptimizer(learning_rate)",
            "tf2": "optimizer = tf.keras.optimizers.SGD(learning_rate)",
            "jax": "optimizer = optax.adafactor(learning_rate)",
        },
    ),
    "donate-state": Advice(
        "Let the step write its results over the old weights and optimizer state, so that they are not held twice.",
        "same",
        {"jax": "step = jax.jit(step, donate_argnums=(0, 1))  # the places of the weights and the state"},
    ),
    "optimizer-in-place": Advice(
        "Update the weights one at a time, without a temporary copy of them all.",
        "rounding",
        {
            "torch": "optimizer = torch.optim.AdamW(model.parameters(), lr=lr, foreach=False)",
        },
    ),
    "half-weights": Advice(
        "Hold the weights in 16 bits: if they are float32 now, that halves them.",
        "different",
        {
            "torch": "model = model.to(torch.bfloat16).to(device)",
            "torch-old": "model = model.half().to(device)",
            "jax": "params = jax.tree_util.tree_map(lambda a: a.astype(jnp.bfloat16), params)",
        },
    ),
    "load-on-cpu": Advice(
        "Load the checkpoint into RAM, so that the card does not hold the weights twice.",
        "same",
        {
            "torch": 'model.load_state_dict(torch.load(path, map_location="cpu"))',
            "torch-old": 'model.load_state_dict(torch.load(path, map_location="cpu"))',
        },
    ),
    "release-model": Advice(
        "In a notebook or a loop over models, free the earlier one, or restart.",
        "same",
        {
            "torch": "del model, optimizer; gc.collect()",
            "tf2": "del model; tf.keras.backend.clear_session(); gc.collect()",
            "keras-tf1": "keras.backend.clear_session()",
        },
    ),
    "larger-device": Advice("Use a device with more memory.", "same"),
    "free-the-device": Advice(
        "Find what else is on the card (an old notebook, a crashed run) and end it if it is yours.",
        "same",
        {"any": "nvidia-smi"},
    ),
    "choose-device": Advice("Or run on another card.", "same", {"any": "CUDA_VISIBLE_DEVICES=1 $command"}),
    "keep-others-off": Advice(
        "If TensorFlow or JAX is imported beside PyTorch, keep it off the card: it takes most of it.",
        "same",
        {"any": 'tf.config.set_visible_devices([], "GPU")  # for JAX, set JAX_PLATFORMS=cpu'},
    ),
    "raise-cap": Advice(
        "Raise or remove the memory cap.",
        "same",
        {
            "torch": "torch.cuda.set_per_process_memory_fraction(1.0)  # or delete the call",
            "tf1": _TF1_SESSION.format("per_process_gpu_memory_fraction = 0.95  # or delete this line"),
            "tf2": "# Delete or raise memory_limit= in tf.config.set_logical_device_configuration(...)",
            "jax": "XLA_PYTHON_CLIENT_MEM_FRACTION=.95 $command",
        },
    ),
    "raise-host-cap": Advice(
        "Raise the limit (TF_GPU_HOST_MEM_LIMIT_IN_MB for pinned memory).",
        "same",
        {
            "any": "TF_CPU_BFC_MEM_LIMIT_IN_MB=$megabytes $command",
        },
    ),
    "allocator-setting": Advice("Change how the allocator lays memory out.", "same", {"any": "$setting $command"}),
    "fixed-shapes": Advice("Pad inputs to a few fixed shapes.", "rounding"),
    "leave-room": Advice(
        "Leave the libraries some memory outside the framework's pool.",
        "same",
        {
            "tf1": _TF1_SESSION.format("allow_growth = True"),
            "tf2": "TF_FORCE_GPU_ALLOW_GROWTH=true $command",
            "jax": "XLA_PYTHON_CLIENT_PREALLOCATE=false $command",
            "torch": "torch.cuda.empty_cache()  # just before the failing line",
            "torch-old": "torch.cuda.empty_cache()  # just before the failing line",
        },
    ),
    "stream-input": Advice(
        "Send the data to the device one batch at a time, not as one array.",
        "same",
        {
            "tf2": 'with tf.device("CPU"):\n'
            "    dataset = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(x)).batch(32)",
            "torch": "for x, y in loader:\n    x, y = x.to(device), y.to(device)",
        },
    ),
    "drop-history": Advice(
        "Keep numbers from step to step, not tensors.",
        "same",
        {
            "torch": "total_loss += loss.item()  # and outputs.append(out.detach().cpu())",
            "torch-old": "total_loss += loss.item()  # and outputs.append(out.detach().cpu())",
            "any": "history.append(float(loss))",
        },
    ),
    "free-the-graph": Advice("Let the backward pass free the graph.", "same", {"torch": "loss.backward()"}),
    "detach-state": Advice(
        "Detach the state at the start of each step, so that gradients stop there.",
        "different",
        {"torch": "$name = $name.detach()  # for an LSTM, tuple(part.detach() for part in $name)"},
    ),
    "keep-less": Advice(
        "Keep a summary or only the latest items, or write them to disk.",
        "same",
        {
            "any": "$name = collections.deque(maxlen=100)  # for a cache, functools.lru_cache(maxsize=1000)",
        },
    ),
    "release-each-step": Advice("Close or remove what each step opens, such as figures, hooks and writers.", "same"),
    "pack-dataset": Advice(
        "Hold the data set's items in NumPy arrays, which workers can read without copying.",
        "same",
        {
            "any": "self.paths = np.array(paths)  # strings or numbers, not dtype=object",
        },
    ),
    "load-lazily": Advice(
        "Load the data as it is needed, not all at once.",
        "same",
        {
            "any": 'data = np.load("data.npy", mmap_mode="r")  # or read each file in the data set\'s __getitem__',
        },
    ),
    "cache-on-disk": Advice(
        "Keep the cache in a file, or do without it.",
        "same",
        {"any": 'dataset = dataset.cache("train.cache")  # a name for each data set; delete it when the data changes'},
    ),
    "shuffle-earlier": Advice(
        "Shuffle the file names or indices, before anything is loaded, and not the loaded examples.",
        "different",
        {"any": "dataset = names.shuffle(len(names)).map(load).batch(batch_size)"},
    ),
    "shorter-queue": Advice("Keep fewer batches waiting: two are enough to hide the time that loading takes.", "same"),
    "fewer-workers": Advice(
        "Use fewer loader workers: each holds batches, and in time its own copy of the data set.",
        "same",
        {
            "trainer": "TrainingArguments(dataloader_num_workers=0, ...)",
            "torch": "DataLoader(dataset, num_workers=0)  # then raise it while it fits",
            "torch-old": "DataLoader(dataset, num_workers=0)  # then raise it while it fits",
        },
    ),
    "more-ram": Advice("Use a machine with more RAM, or close other programs.", "same"),
    "raise-job-limit": Advice("Ask for more memory for the job.", "same", {"any": "$request"}),
    "larger-page-file": Advice(
        "Enlarge Windows's page file: System Properties, Advanced, Performance, Advanced, Virtual memory.", "same"
    ),
    "no-pinning": Advice(
        "Do without pinned (page-locked) memory.",
        "same",
        {
            "torch": "DataLoader(dataset, pin_memory=False)",
            "torch-old": "DataLoader(dataset, pin_memory=False)",
        },
    ),
    "larger-shm": Advice(
        "Give /dev/shm more room. Docker's default is only 64 MiB.",
        "same",
        {
            "any": "docker run --shm-size=8g ...  # Kubernetes: mount an emptyDir with medium: Memory at /dev/shm",
        },
    ),
    "build-once": Advice(
        "Build each operation once, before the loop, on a placeholder.",
        "same",
        {
            "any": "raw = tf.placeholder(tf.float32)  # before the loop; give it your data's shape\n"
            "result = ${head}raw)\nvalue = sess.run(result, {raw: $value})  # inside the loop",
        },
    ),
    "finalize-graph": Advice(
        "Lock the graph before the loop: any line that adds to it then fails at once.",
        "same",
        {
            "any": "sess.graph.finalize()  # after creating the Saver and the initializer",
        },
    ),
    "feed-data": Advice(
        "Pass large arrays in as arguments, so that the graph does not hold them.",
        "same",
        {
            "tf1": "data = tf.placeholder(array.dtype, array.shape)\n"
            "weights = tf.Variable(data)  # or from_tensor_slices(data)\n"
            "sess.run(weights.initializer, {data: array})",
            "jax": "step = jax.jit(lambda params, data: ...)  # data as an argument, not a global",
            "any": "dataset = tf.data.Dataset.from_generator(lambda: iter(array), output_signature=spec)",
        },
    ),
    "compile-once": Advice("Create the compiled function or the model once, outside the loop.", "same"),
    "stable-arguments": Advice(
        "Pass values that change as tensors, not Python numbers, and let shapes vary.",
        "same",
        {
            "torch": "model = torch.compile(model, dynamic=True)",
            "tf2": "@tf.function(reduce_retracing=True)  # experimental_relax_shapes before 2.9\n"
            "def step(x, rate): ...\nstep(x, tf.constant(rate))",
            "jax": "step = jax.jit(step)  # no static_argnums for a value that changes",
        },
    ),
    "call-model-directly": Advice(
        "For small inputs in a loop, call the model itself, not predict().",
        "same",
        {
            "any": "y = model(x, training=False)",
        },
    ),
    "check-data": Advice(
        "Check each batch for NaN and infinity, after any normalising.",
        "same",
        {
            "torch": "assert torch.isfinite(x).all() and torch.isfinite(y).all()",
            "any": "assert np.isfinite(x).all() and np.isfinite(y).all()",
        },
    ),
    "use-logits": Advice(
        "Compute the loss from the logits, with a function that never takes the log of 0.",
        "rounding",
        {
            "torch": "F.log_softmax(logits, dim=-1), F.logsigmoid(logits), F.cross_entropy(logits, labels)",
            "jax": "jax.nn.log_softmax(logits), jax.nn.log_sigmoid(logits)",
            "any": "tf.nn.log_softmax(logits), tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=logits)",
        },
    ),
    "add-epsilon": Advice(
        "Keep the argument of each log, square root and division away from zero.",
        "different",
        {
            "torch": "torch.sqrt(x + 1e-8), torch.log(p.clamp(min=1e-8)), x / (std + 1e-8)",
            "jax": "jnp.sqrt(x + 1e-8), jnp.log(jnp.maximum(p, 1e-8)), x / (std + 1e-8)",
            "tf1": "tf.sqrt(x + 1e-8), tf.log(tf.maximum(p, 1e-8)), x / (std + 1e-8)",
            "tf2": "tf.sqrt(x + 1e-8), tf.math.log(tf.maximum(p, 1e-8)), x / (std + 1e-8)",
            "any": "sqrt(x + 1e-8), log(p + 1e-8), x / (std + 1e-8)",
        },
    ),
    "lower-learning-rate": Advice(
        "Lower the learning rate tenfold, and clip the gradients.",
        "different",
        {
            "trainer": "TrainingArguments(learning_rate=lr / 10, max_grad_norm=1.0, ...)",
            "torch": "torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # before optimizer.step()",
            "keras": "keras.optimizers.Adam(learning_rate=lr / 10, clipnorm=1.0)",
            "tf1": "grads, _ = tf.clip_by_global_norm(grads, 1.0)",
            "tf2": "grads, _ = tf.clip_by_global_norm(grads, 1.0)",
            "jax": "optax.chain(optax.clip_by_global_norm(1.0), optax.adam(lr / 10))",
        },
    ),
    "wider-floats": Advice(
        "If you train in float16, which overflows at 65,504, use bfloat16 or float32.",
        "rounding",
        {
            "trainer": "TrainingArguments(fp16=False, bf16=True, ...)",
            "torch": 'torch.autocast("cuda", dtype=torch.bfloat16)',
            "tf2": 'tf.keras.mixed_precision.set_global_policy("mixed_bfloat16")',
        },
    ),
    "match-versions": Advice(
        "Install the CUDA, cuDNN and driver versions that your framework's release notes name for this card.", "same"
    ),
    "check-driver": Advice(
        "Check that the driver sees the card; restart, and update the driver.", "same", {"any": "nvidia-smi"}
    ),
    "check-indices": Advice(
        "Check that labels run from 0 to classes - 1, and token ids stay below the table's size.",
        "same",
        {
            "any": "print(labels.min(), labels.max())",
        },
    ),
    "mend-paths": Advice("Find or rename the missing files, or take their examples out.", "different"),
    "replace-files": Advice("Fetch or make these files again, or take them out.", "different"),
    "save-plain-arrays": Advice(
        "If you trust the file, load it once and save each array in it as plain numbers.",
        "same",
        {"any": "np.savez(path, images=np.stack(images), labels=np.asarray(labels))"},
    ),
    "replace-values": Advice(
        "Take these examples out, or fill the gaps with a value that suits your data.",
        "different",
        {"any": "x = np.nan_to_num(x, nan=0.0, posinf=0.0, neginf=0.0)"},
    ),
    "align-pairs": Advice(
        "Make each pair again from one source. If a mask is only scaled, resize it without smoothing.",
        "different",
        {"any": "image = ImageOps.exif_transpose(image)\nmask = mask.resize(image.size, Image.NEAREST)"},
    ),
    "threshold-mask": Advice(
        "For two classes, turn each mask into 0 and 1 as it is loaded.",
        "different",
        {"any": "mask = (np.array(mask) > 127).astype(np.int64)"},
    ),
    "lossless-masks": Advice("Export the masks again as PNG, and resize them only by nearest neighbour.", "different"),
    "map-colours": Advice(
        "Turn colours into class numbers, with one table for the whole set.",
        "different",
        {
            "any": 'rgb = np.array(mask.convert("RGB"))\n'
            "labels = (rgb[:, :, None] == np.array(class_colours)).all(-1).argmax(-1)"
        },
    ),
    "same-classes": Advice(
        "Give every split the same class folders, one for each of the model's outputs.", "different"
    ),
    "convert-on-load": Advice(
        "Convert each image to one mode as it is loaded.",
        "different",
        {"any": 'image = Image.open(path).convert("RGB")'},
    ),
    "one-scale": Advice("Bring every file to one type and range, each by its own scale.", "different"),
    "smaller-kernel-blocks": Advice(
        "Lower the kernel's block sizes or num_stages, or use the unfused operation.", "rounding"
    ),
    "check-arguments": Advice(
        "Print the failing call's shapes and types: look for an empty, huge or mismatched one.", "same"
    ),
    "free-disk": Advice("Free some disk space, or write somewhere else.", "same", {"any": "df -h"}),
    "more-open-files": Advice(
        "Raise the limit on open files, and copy any loader tensor that you keep.",
        "same",
        {
            "any": "ulimit -n 65535",
        },
    ),
    "raise-quota": Advice("Send less at once, retry later, or raise the service's limit.", "same"),
    "more-time": Advice("Ask for more time, or resume from a checkpoint.", "same"),
}

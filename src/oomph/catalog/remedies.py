"""What can be changed, and what it does to training."""

from typing import NamedTuple

from oomph.model.report import Results


class Advice(NamedTuple):
    action: str
    results: Results


REMEDIES = {
    "smaller-batch": Advice("Lower the batch size.", "different"),
    "accumulate-gradients": Advice(
        "Run each batch in two halves and add up the gradients. Only batch norm sees a difference.", "rounding"
    ),
    "batch-evaluation": Advice("Evaluate in small batches, without gradients, and average the results.", "rounding"),
    "evaluate-without-gradients": Advice("Turn gradients off while evaluating.", "same"),
    "shard-state": Advice(
        "Shard the weights, gradients and optimizer slots over several GPUs: each of N holds about 1/N.", "rounding"
    ),
    "tile-input": Advice("Train on tiles or crops of each image.", "different"),
    "smaller-input": Advice("Scale the input down, or shorten it.", "different"),
    "checkpoint-activations": Advice(
        "Recompute activations in the backward pass. It costs about one more forward pass.", "same"
    ),
    "mixed-precision": Advice("Use mixed precision, which about halves the activations.", "rounding"),
    "use-float32": Advice("Use float32 in place of float64.", "rounding"),
    "fused-attention": Advice(
        "If this is attention, use a fused kernel: it never stores the score matrix.", "rounding"
    ),
    "check-shape": Advice(
        "Print the shapes going into this line. Broadcasting (N, 1) against (N,), or a Flatten of a large "
        "image, makes a huge result by accident.",
        "same",
    ),
    "work-in-pieces": Advice("If the size is intended, compute it in slices, or keep it sparse.", "same"),
    "freeze-layer": Advice(
        "Freeze the largest layers: a frozen weight has no gradient and no optimizer slot.", "different"
    ),
    "shrink-layer": Advice("Make the layer smaller: use fewer units, or pool before flattening.", "different"),
    "leaner-optimizer": Advice(
        "Use an optimizer with fewer slots: Adam keeps two, momentum one, plain SGD none.", "different"
    ),
    "donate-state": Advice(
        "Let the step write its results over the old weights and optimizer state, so that they are not held twice.",
        "same",
    ),
    "optimizer-in-place": Advice("Update the weights one at a time, without a temporary copy of them all.", "rounding"),
    "half-weights": Advice("Hold the weights in 16 bits: if they are float32 now, that halves them.", "different"),
    "load-on-cpu": Advice("Load the checkpoint into RAM, so that the card does not hold the weights twice.", "same"),
    "release-model": Advice("In a notebook or a loop over models, free the earlier one, or restart.", "same"),
    "larger-device": Advice("Use a device with more memory.", "same"),
    "free-the-device": Advice(
        "Find what else is on the card (an old notebook, a crashed run) and end it if it is yours.", "same"
    ),
    "choose-device": Advice("Or run on another card.", "same"),
    "keep-others-off": Advice(
        "If TensorFlow or JAX is imported beside PyTorch, keep it off the card: it takes most of it.", "same"
    ),
    "raise-cap": Advice("Raise or remove the memory cap.", "same"),
    "raise-host-cap": Advice("Raise the limit (TF_GPU_HOST_MEM_LIMIT_IN_MB for pinned memory).", "same"),
    "allocator-setting": Advice("Change how the allocator lays memory out.", "same"),
    "fixed-shapes": Advice("Pad inputs to a few fixed shapes.", "rounding"),
    "leave-room": Advice("Leave the libraries some memory outside the framework's pool.", "same"),
    "stream-input": Advice("Send the data to the device one batch at a time, not as one array.", "same"),
    "drop-history": Advice("Keep numbers from step to step, not tensors.", "same"),
    "free-the-graph": Advice("Let the backward pass free the graph.", "same"),
    "detach-state": Advice("Detach the state at the start of each step, so that gradients stop there.", "different"),
    "keep-less": Advice("Keep a summary or only the latest items, or write them to disk.", "same"),
    "release-each-step": Advice("Close or remove what each step opens, such as figures, hooks and writers.", "same"),
    "pack-dataset": Advice(
        "Hold the data set's items in NumPy arrays, which workers can read without copying.", "same"
    ),
    "load-lazily": Advice("Load the data as it is needed, not all at once.", "same"),
    "cache-on-disk": Advice("Keep the cache in a file, or do without it.", "same"),
    "shuffle-earlier": Advice(
        "Shuffle the file names or indices, before anything is loaded, and not the loaded examples.", "different"
    ),
    "shorter-queue": Advice("Keep fewer batches waiting: two are enough to hide the time that loading takes.", "same"),
    "fewer-workers": Advice(
        "Use fewer loader workers: each holds batches, and in time its own copy of the data set.", "same"
    ),
    "more-ram": Advice("Use a machine with more RAM, or close other programs.", "same"),
    "raise-job-limit": Advice("Ask for more memory for the job.", "same"),
    "larger-page-file": Advice(
        "Enlarge Windows's page file: System Properties, Advanced, Performance, Advanced, Virtual memory.", "same"
    ),
    "no-pinning": Advice("Do without pinned (page-locked) memory.", "same"),
    "larger-shm": Advice("Give /dev/shm more room. Docker's default is only 64 MiB.", "same"),
    "build-once": Advice("Build each operation once, before the loop, on a placeholder.", "same"),
    "finalize-graph": Advice("Lock the graph before the loop: any line that adds to it then fails at once.", "same"),
    "feed-data": Advice("Pass large arrays in as arguments, so that the graph does not hold them.", "same"),
    "compile-once": Advice("Create the compiled function or the model once, outside the loop.", "same"),
    "stable-arguments": Advice("Pass values that change as tensors, not Python numbers, and let shapes vary.", "same"),
    "call-model-directly": Advice("For small inputs in a loop, call the model itself, not predict().", "same"),
    "check-data": Advice("Check each batch for NaN and infinity, after any normalising.", "same"),
    "use-logits": Advice(
        "Compute the loss from the logits, with a function that never takes the log of 0.", "rounding"
    ),
    "add-epsilon": Advice("Keep the argument of each log, square root and division away from zero.", "different"),
    "lower-learning-rate": Advice("Lower the learning rate tenfold, and clip the gradients.", "different"),
    "wider-floats": Advice("If you train in float16, which overflows at 65,504, use bfloat16 or float32.", "rounding"),
    "match-versions": Advice(
        "Install the CUDA, cuDNN and driver versions that your framework's release notes name for this card.", "same"
    ),
    "check-driver": Advice("Check that the driver sees the card; restart, and update the driver.", "same"),
    "check-indices": Advice(
        "Check that labels run from 0 to classes - 1, and token ids stay below the table's size.", "same"
    ),
    "mend-paths": Advice("Find or rename the missing files, or take their examples out.", "different"),
    "replace-files": Advice("Fetch or make these files again, or take them out.", "different"),
    "save-plain-arrays": Advice(
        "If you trust the file, load it once and save each array in it as plain numbers.", "same"
    ),
    "replace-values": Advice(
        "Take these examples out, or fill the gaps with a value that suits your data.", "different"
    ),
    "align-pairs": Advice(
        "Make each pair again from one source. If a mask is only scaled, resize it without smoothing.", "different"
    ),
    "threshold-mask": Advice("For two classes, turn each mask into 0 and 1 as it is loaded.", "different"),
    "lossless-masks": Advice("Export the masks again as PNG, and resize them only by nearest neighbour.", "different"),
    "map-colours": Advice("Turn colours into class numbers, with one table for the whole set.", "different"),
    "same-classes": Advice(
        "Give every split the same class folders, one for each of the model's outputs.", "different"
    ),
    "convert-on-load": Advice("Convert each image to one mode as it is loaded.", "different"),
    "one-scale": Advice("Bring every file to one type and range, each by its own scale.", "different"),
    "smaller-kernel-blocks": Advice(
        "Lower the kernel's block sizes or num_stages, or use the unfused operation.", "rounding"
    ),
    "check-arguments": Advice(
        "Print the failing call's shapes and types: look for an empty, huge or mismatched one.", "same"
    ),
    "free-disk": Advice("Free some disk space, or write somewhere else.", "same"),
    "more-open-files": Advice("Raise the limit on open files, and copy any loader tensor that you keep.", "same"),
    "raise-quota": Advice("Send less at once, retry later, or raise the service's limit.", "same"),
    "more-time": Advice("Ask for more time, or resume from a checkpoint.", "same"),
}

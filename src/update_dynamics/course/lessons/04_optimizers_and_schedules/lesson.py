# %% [markdown]
r"""
# Lesson 04: Who decides the size of the step?

A training run is moving too fast. To slow it down, a colleague *clips* the gradient much harder: whenever it is longer than
a limit it is scaled down to that limit. They lower the limit from 1 to 0.01, and start the run again. The optimizer now gets
a gradient a hundred times shorter. **How much shorter are its steps?**

After this lesson you can:

- write momentum and AdamW steps that match PyTorch's;
- say why the gradient's size tells you little about Adam's update, and what clipping is still good for;
- clip a whole model, frozen parts and all;
- write a learning-rate schedule, and drive it with a clock that counts the right thing.

**You need** an SGD step (lesson 01) and windows of micro-batches (lesson 03). **Time:** about 100 minutes, on any CPU.

There are five exercises. Fill in each TODO cell, run it, and run the `check` cell below it. `hint(...)` gives one more
hint each time, and `solution(...)` shows a worked answer.
"""

# %% tags=["setup"]
import math
from collections.abc import Callable, Iterable

import torch

import update_dynamics as ud
from update_dynamics.course import check, hint, solution

# %% [markdown]
r"""
The model is a real, very small Llama that reads the Python documentation one byte at a time. The next cell makes ten
updates with each limit, under plain SGD and under AdamW, the usual optimizer for language models. It then measures how far
the weights are from where they began. Make your guess before you run it.
"""

# %%
from update_dynamics.course.notebook import load_demos, ready, show_table

demos = load_demos("04_optimizers_and_schedules")

puzzle = []
for optimizer_class in (torch.optim.SGD, torch.optim.AdamW):
    distances = {}
    for limit in (1.0, 0.01):
        model = demos.new_model()
        start = demos.flat_weights(model)  # All the weights as one vector.
        optimizer = optimizer_class(model.parameters(), lr=0.001)
        for index in range(10):
            demos.batch_loss(model, index).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), limit)
            optimizer.step()
            optimizer.zero_grad()
        distances[f"moved, limit {limit:g}"] = ud.global_norm(demos.flat_weights(model) - start)
    puzzle.append({"optimizer": optimizer_class.__name__, **distances})
show_table(puzzle)

# %% [markdown]
r"""
SGD slowed down a hundredfold. AdamW hardly noticed. To see why, we build it, in two stages.

Throughout, $\theta$ is the weights, $g$ their gradient, $\eta$ the learning rate and $\Delta\theta$ the change that one
update makes. $\|g\|$ is the *norm*, the length of all the gradient's elements taken as one vector.

## 1. Momentum: remembering the direction

Plain SGD steps by $-\eta g$ and forgets. *Momentum* keeps a **velocity** $u$, a fading sum of the past gradients. What they
agree on adds up, and what they disagree on cancels. With the momentum $\mu$, PyTorch's rule is

$$u \leftarrow \mu\, u + (g + \lambda\theta) \qquad\qquad \theta \leftarrow \theta - \eta\, u$$

The term $\lambda\theta$ is **weight decay**, an optional pull of every weight towards zero.

**Predict.** The gradient is the same at every update, $\mu = 0.9$ and there is no decay. Do the steps grow for ever? If
not, how long do they get, compared with plain SGD's?

### Exercise 1: a momentum step
"""


# %% tags=["exercise"]
def momentum_step(
    weight: torch.Tensor,
    gradient: torch.Tensor,
    velocity: torch.Tensor,
    *,
    lr: float,
    momentum: float,
    weight_decay: float = 0.0,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return (new weight, new velocity) after one step of the rule above.

    - The three tensors have one shape. Before the first step the velocity is all zeros.
    - The weight moves with the NEW velocity.
    - Leave the arguments unchanged, and do not use torch.optim.

    Example: weight 1, gradient 2 and velocity 4, with lr=0.1 and momentum=0.75, give (0.5, 5).
    """
    velocity = momentum * velocity + gradient + weight_decay * weight
    return weight - lr * velocity, velocity


# %% [markdown]
r"""
**See it.** On the left is a loss that is steep across and shallow along. The steep direction limits the learning rate, and
both paths use the same one.
"""

# %%
demos.plot_momentum(momentum_step)

# %% [markdown]
r"""
Momentum gets much further along the valley, where the gradients agree. On a steady slope its steps level off at
$1 + \mu + \mu^2 + \dots = 1 / (1 - \mu)$ times SGD's, so $\eta\,\|g\|$ is no longer the size of the update. But the rule is
still proportional: without decay, gradients a hundred times shorter would give steps a hundred times shorter.

## 2. AdamW: forgetting the size

Adam keeps two running averages for each weight: $m$ of its gradient, and $v$ of its gradient squared.

$$m \leftarrow \beta_1 m + (1 - \beta_1)\, g \qquad\qquad v \leftarrow \beta_2 v + (1 - \beta_2)\, g^2$$

Both start at zero, so at first they are too small. At update number $t = 1, 2, \dots$ the **bias correction** makes up for
that:

$$\hat m = \frac{m}{1 - \beta_1^t} \qquad\qquad \hat v = \frac{v}{1 - \beta_2^t}$$

The step divides one by the root of the other, weight by weight. The tiny $\varepsilon$ prevents a division by zero. The W
in AdamW says that weight decay acts on the weight directly, and does not pass through $m$ and $v$.

$$\theta \leftarrow (1 - \eta\lambda)\,\theta - \eta\, \frac{\hat m}{\sqrt{\hat v} + \varepsilon}$$

Keep to this form. A popular shortcut folds both corrections into the rate, $\eta\sqrt{1 - \beta_2^t} / (1 - \beta_1^t)$,
and divides by $\sqrt{v} + \varepsilon$. It looks like the same algebra, but it **moves $\varepsilon$**: that is now added
before the correction, so it acts like $\varepsilon / \sqrt{1 - \beta_2^t}$. Weights with tiny gradients then move less
early on than under PyTorch's AdamW, and the check will notice.

**Predict.** Work out the first update on paper, without $\lambda$ and $\varepsilon$. How far does a weight with gradient 4
move? And one with gradient 0.0004?

### Exercise 2: an AdamW step
"""


# %% tags=["exercise"]
def adamw_step(
    weight: torch.Tensor,
    gradient: torch.Tensor,
    m: torch.Tensor,
    v: torch.Tensor,
    step: int,
    *,
    lr: float,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return (new weight, new m, new v) after one step of the rule above.

    - The four tensors have one shape. Before the first step `m` and `v` are all zeros.
    - `step` is t: it is 1 for the first update.
    - The m and v that you return are passed in again at the next step, so they are the averages
      WITHOUT the bias correction.
    - Leave the arguments unchanged, and do not use torch.optim.

    Example: weight 1 and gradient 4, at step 1 with lr=0.1, give (0.9, 0.4, 0.016).
    """
    beta1, beta2 = betas
    m = beta1 * m + (1 - beta1) * gradient
    v = beta2 * v + (1 - beta2) * gradient**2
    m_hat = m / (1 - beta1**step)
    v_hat = v / (1 - beta2**step)
    return (1 - lr * weight_decay) * weight - lr * m_hat / (v_hat.sqrt() + eps), m, v


# %% [markdown]
r"""
**See it.** *Your* function makes the first update of the Llama, at $\eta = 0.001$. All four axes are logarithmic.
"""

# %%
demos.plot_adam_against_sgd(adamw_step)

# %% [markdown]
r"""
That solves the puzzle. Multiply every gradient by a factor, and $\hat m$ and $\sqrt{\hat v}$ both grow by that factor, so
it cancels. Only when the elements shrink towards $\varepsilon$ does their size matter again. To slow Adam down, lower the
learning rate.

On the first update each weight moves by about $\eta$, so $N$ weights move about $\eta\sqrt{N}$ in all. Later, a weight
moves less if its gradients disagree, because they cancel in $m$ and not in $v$.

**Predict.** PyTorch's AdamW gets a real gradient, and then one that is exactly zero. How far does the second update move?
"""

# %%
model = demos.new_model()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.001, weight_decay=0.0)
two_updates = []
for loss_factor in (1.0, 0.0):
    before = demos.flat_weights(model)
    (loss_factor * demos.batch_loss(model, 0)).backward()
    norm = ud.global_norm(weight.grad for weight in model.parameters())
    optimizer.step()
    optimizer.zero_grad()
    change = ud.global_norm(demos.flat_weights(model) - before)
    two_updates.append({"‖g‖": norm, "η·‖g‖": 0.001 * norm, "measured ‖Δθ‖": change})
print(f"N = {len(before):,} weights, so η·√N = {0.001 * math.sqrt(len(before)):.4g}")
show_table(two_updates)

# %% [markdown]
r"""
With no gradient at all, the model still moved about two thirds as far, on memory alone. Later in a run that share nears
$\beta_1$. A logged gradient norm cannot tell
you how far Adam moved. You have to measure the weights.

## 3. Then what is clipping for?

A factor cancels only if it is on *all* the gradients, including those that $m$ and $v$ remember.

**Predict.** Suppose that the puzzle's colleague had not started again, but had lowered the limit in the middle of the run.
Would AdamW still not notice?
"""

# %%
lowered = {}
cases = {"‖Δθ‖, limit 1": math.inf, "‖Δθ‖, limit 0.01": 1, "‖Δθ‖, lowered at update 21": 21}
for name, first_low in cases.items():
    model = demos.new_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.001)
    changes = {}
    for number in range(1, 61):
        before = demos.flat_weights(model)
        demos.batch_loss(model, number).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.01 if number >= first_low else 1.0)
        optimizer.step()
        optimizer.zero_grad()
        changes[number] = ud.global_norm(demos.flat_weights(model) - before)
    lowered[name] = changes
show_table(
    {"update": number} | {name: changes[number] for name, changes in lowered.items()}
    for number in (20, 21, 30, 40, 60)
)

# %% [markdown]
r"""
Now it notices. $m$ forgets the old, large gradients within some $1 / (1 - \beta_1) = 10$ updates, while $v$ remembers them
for some $1 / (1 - \beta_2) = 1000$. Until $v$ has caught up, small gradients are divided by large ones.

One gradient that is far *larger* than its neighbours upsets the same balance. Below, AdamW trains three times.
In two of the runs a single batch has its loss multiplied by 1000, as a stand-in for a corrupt batch, and one of those two
clips at a limit of 1. The *held-out* loss is on text that no run trains on.

**Predict.** Without clipping, is that update about a thousand times larger than usual? What about the updates fifty steps
later?
"""

# %%
demos.plot_spike()

# %% [markdown]
r"""
This early in a run, the spike's own update is of ordinary size, since the spike enters the divisor too. The harm comes
afterwards. First $m$ is full of that one batch, and the model keeps moving its way. Then $m$ forgets and $v$ does not.
Ordinary gradients are divided by a huge number, and learning stalls.

**Predict.** The next cell trains for 1,000 updates, and tries the same spike at four places on the way. Is its own update
always of ordinary size?
"""

# %%
spikes = demos.spike_sizes()
for row in spikes:
    t = row["spike at update"]
    # The spike g dominates both averages: m ≈ 0.1·g and v ≈ 0.001·g², so g cancels in m̂ / √v̂.
    row["by the formula"] = (0.1 / (1 - 0.9**t)) / math.sqrt(0.001 / (1 - 0.999**t))
show_table(spikes, number_format=".3g")

# %% [markdown]
r"""
No. The later the spike, the smaller its share of $\hat v$, and the further it moves each weight: towards
$\eta\,(1 - \beta_1) / \sqrt{1 - \beta_2}$. Ordinary updates have meanwhile shrunk, so a late spike is several times their
size, and the held-out loss does not just stall: it rises. The step is still nothing like the thousandfold one that SGD
would take.

So under SGD, clipping limits the step. **Under Adam, it mainly limits how much say one batch gets in $m$ and $v$.**

Clipping treats all the model's gradients as one vector. If its norm is over the limit, they are all multiplied by the same
factor, $\text{limit} / \|g\|$, which keeps the direction. A real model makes that a little awkward:
"""

# %%
model = demos.new_model()
model.model.layers[0].mlp.requires_grad_(False)  # Frozen, as parts often are in fine-tuning.
demos.batch_loss(model, 0).backward()

print("model.parameters() is a", type(model.parameters()).__name__)
print("shapes:", *sorted({tuple(weight.shape) for weight in model.parameters()}))
print("parameters whose .grad is None:", sum(w.grad is None for w in model.parameters()))

# %% [markdown]
r"""
### Exercise 3: clipping a whole model

As in PyTorch, the underscore at the end of the name says that the function changes what it is given.
"""


# %% tags=["exercise"]
def clip_gradients_(parameters: Iterable[torch.Tensor], max_norm: float) -> float:
    """Clip the parameters' `.grad`s together. Return their norm BEFORE clipping, as a Python float.

    - The norm is the Euclidean length over every element of every gradient. If it is above
      `max_norm` (a positive number), scale all the gradients so that it becomes `max_norm`.
      Otherwise leave them as they are. Never change a weight.
    - `parameters` may be a list or a generator such as `model.parameters()`. Shapes differ.
    - A frozen or unused parameter has a `.grad` of None, and keeps it. With no gradient at all,
      return 0.0.
    - If a gradient holds a NaN or inf, change nothing and return a norm that is NaN or inf, so
      that the caller can skip the update.

    Float32 accuracy is enough, and you may add 1e-6 to the divisor as PyTorch does. Do not call
    its clipping functions.

    Example: gradients [3.0] and [4.0] with max_norm=1 become [0.6] and [0.8], and give 5.0.
    """
    gradients = [weight.grad for weight in parameters if weight.grad is not None]
    norm = math.sqrt(sum(gradient.square().sum().item() for gradient in gradients))
    if math.isfinite(norm) and norm > max_norm:
        for gradient in gradients:
            gradient.mul_(max_norm / norm)
    return norm


# %% [markdown]
r"""
**See it.** Your function clips the partly frozen Llama to 0.5. Every tensor should keep the same share, even those that were
far below the limit by themselves.
"""

# %%
demos.show_clipped_model(clip_gradients_)

# %% [markdown]
r"""
## 4. The schedule

Under Adam it is mainly the learning rate that sets the size of the step, and one rate seldom suits a whole run. At the start every
weight moves by the full $\eta$, on the evidence of a single batch, so the rate is raised gradually: the **warm-up**. Towards
the end, smaller steps let the noise of the batches average out, so the rate is lowered, often along half a wave of a cosine:
the **cosine decay**.

This time the formula is yours to find. You need only that $\cos x$ falls from 1 to −1 as $x$ goes from 0 to $\pi$.

**Predict.** A run goes on past the schedule's planned end. What would a bare cosine do to its rate?

### Exercise 4: warm-up and cosine decay
"""


# %% tags=["exercise"]
def warmup_cosine_lr(
    updates_done: int, *, peak_lr: float, min_lr: float, warmup: int, total: int
) -> float:
    """Return the rate for the next update. For the first update, `updates_done` is 0.

    - While updates_done < warmup, the rate rises in equal steps: peak_lr / warmup for the first
      update, twice that for the second, and so on up to peak_lr. `min_lr` plays no part here.
    - Then it follows half a cosine wave, flat at both ends, from peak_lr at
      updates_done == warmup to min_lr at updates_done == total.
    - Whenever updates_done >= total, it is min_lr.
    - `warmup` may be 0, and may equal `total`.
    - Raise ValueError if `updates_done` or `warmup` is negative, or if warmup > total.

    Example: peak_lr=1, min_lr=0, warmup=2 and total=5 give 0.5, 1, 1, 0.75, 0.25, 0, 0, ...
    """
    if updates_done < 0 or not 0 <= warmup <= total:
        raise ValueError("need updates_done >= 0 and 0 <= warmup <= total")
    if updates_done < warmup:
        return peak_lr * (updates_done + 1) / warmup
    if updates_done >= total:
        return min_lr
    progress = (updates_done - warmup) / (total - warmup)
    return min_lr + (peak_lr - min_lr) * (1 + math.cos(math.pi * progress)) / 2


# %% [markdown]
r"""
**See it.** First come your schedule's shape and its two edge cases. Then it trains the Llama with AdamW, beside a run that
stays at the peak rate throughout.
"""

# %%
demos.plot_schedules(warmup_cosine_lr)

# %% [markdown]
r"""
At a constant rate and with no spike, AdamW's largest update is its first, when it knows least. (SGD has no such rule: its
updates follow its gradients.) With the schedule, the updates grow with the rate and end far smaller. This tiny model survives
its rough start, and both runs end near the same loss. Smaller updates are one claim, and a better model is another.

Past the planned end, a bare cosine would climb back to the peak rate. That is why yours holds at `min_lr`.

## 5. What time is it?

A schedule needs to know how far the run has got, and a loop has three things that it could count: micro-batches, windows,
and updates that were really applied. The last two differ because an update with a NaN or inf in its gradient must be
**skipped**. In float16 training (lesson 05) that is routine, above all at the start.

**Predict.** The plan is a warm-up over 10 updates and then a straight decline, 30 updates in all. A window has 4
micro-batches, and the first 6 windows overflow. What rate does the first real update get under each way of counting?
"""


# %%
def plan(count: int) -> float:
    return min((count + 1) / 10, max(30 - count, 0) / 20)


WINDOW_SIZE, OVERFLOWS, WINDOWS = 4, 6, 36
planned = [plan(done) for done in range(WINDOWS - OVERFLOWS)]
rates = {
    "counting micro-batches": [plan(WINDOW_SIZE * window) for window in range(OVERFLOWS, WINDOWS)],
    "counting windows": [plan(window) for window in range(OVERFLOWS, WINDOWS)],
}
show_table(
    {"clock": name, "first rate": used[0], "updates at rate 0": used.count(0)}
    for name, used in (rates | {"counting applied updates": planned}).items()
)

# %% [markdown]
r"""
Counting windows spends most of the warm-up on updates that never happened. Counting micro-batches is through the whole
schedule almost before training has begun. Neither raises an error.

Your clock will own the end of each window. It needs one fact about optimizers: `optimizer.param_groups` is a list of
dicts. Each has its parameters under `"params"` and its learning rate under `"lr"`, which `step()` reads afresh every time.

### Exercise 5: a clock that counts applied updates
"""


# %% tags=["exercise"]
class UpdateClock:
    """Steps an optimizer once a window, at the rate that `schedule(self.updates)` gives.

    `self.updates` is the number of updates applied so far. A resumed run starts it above 0.
    """

    def __init__(  # given
        self,
        optimizer: torch.optim.Optimizer,
        schedule: Callable[[int], float],
        window_size: int,
        updates: int = 0,
    ) -> None:
        self.optimizer = optimizer
        self.schedule = schedule
        self.window_size = window_size
        self.updates = updates
        self.waiting = 0  # Micro-batches in the window so far.

    def tick(self, last: bool = False) -> bool:
        """Called after each micro-batch. Return True if an update was applied, and False if not.

        - A window ends after `window_size` ticks, or sooner if `last` is True. Until then, leave
          the optimizer and the gradients alone. The caller has weighted them already.
        - At its end, skip the update if any gradient holds a NaN or inf, or if every `.grad` is
          None. (Some being None is normal.)
        - Otherwise apply it, with every parameter group's "lr" at the schedule's value for the
          number of updates applied BEFORE this one. Count it in `self.updates`.
        - Applied or skipped, call `optimizer.zero_grad()`. The next tick starts a new window.

        Example: with window_size=1 and schedule(k) = (k + 1) / 10, the gradients inf, inf and 1
        give False, False and True. That one update has the rate 0.1.
        """
        self.waiting += 1
        if self.waiting < self.window_size and not last:
            return False
        groups = self.optimizer.param_groups
        gradients = [p.grad for group in groups for p in group["params"] if p.grad is not None]
        applied = bool(gradients) and all(gradient.isfinite().all() for gradient in gradients)
        if applied:
            for group in groups:
                group["lr"] = self.schedule(self.updates)
            self.optimizer.step()
            self.updates += 1
        self.optimizer.zero_grad()
        self.waiting = 0
        return applied


# %% [markdown]
r"""
**See it.** Your clock now runs that story, overflows and all, on one weight. Its gradient in each window is 1, so the distance
that SGD moves it is the rate that was really used.
"""

# %%
if ready(UpdateClock):
    weight = torch.zeros((), dtype=torch.float64, requires_grad=True)
    clock = UpdateClock(torch.optim.SGD([weight]), plan, WINDOW_SIZE)
    rates["your clock"] = []
    for index in range(WINDOWS * WINDOW_SIZE):
        overflows = index < OVERFLOWS * WINDOW_SIZE
        (weight * (math.inf if overflows else 1 / WINDOW_SIZE)).backward()
        position = weight.item()
        if clock.tick():
            rates["your clock"].append(position - weight.item())
demos.plot_clocks(rates, planned)

# %% [markdown]
r"""
## 6. Cross-check against PyTorch

PyTorch trains the Llama for twelve updates with its own clipping, schedulers and optimizers. Your functions get the same
raw gradients and keep their own copy of the weights. At the end the two should have moved alike.
"""

# %%
from functools import partial

from torch.nn.utils import clip_grad_norm_, parameters_to_vector
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR

schedule = partial(warmup_cosine_lr, peak_lr=0.01, min_lr=0.001, warmup=4, total=12)


def torch_scheduler(optimizer: torch.optim.Optimizer) -> SequentialLR:
    rise = LinearLR(optimizer, start_factor=1 / 4, total_iters=3)
    fall = CosineAnnealingLR(optimizer, T_max=8, eta_min=0.001)
    return SequentialLR(optimizer, [rise, fall], milestones=[4])


if ready(momentum_step, adamw_step, clip_gradients_, warmup_cosine_lr):
    comparison = []
    for make in (partial(torch.optim.SGD, momentum=0.9), partial(torch.optim.AdamW)):
        model = demos.new_model()
        optimizer = make(model.parameters(), lr=0.01, weight_decay=0.1)
        scheduler = torch_scheduler(optimizer)
        start, yours = demos.flat_weights(model), demos.flat_weights(model)
        m, v = torch.zeros_like(start), torch.zeros_like(start)
        for done in range(12):
            demos.batch_loss(model, done).backward()

            yours.grad = parameters_to_vector(p.grad for p in model.parameters())
            clip_gradients_([yours], 0.5)
            gradient, lr = yours.grad, schedule(done)
            if isinstance(optimizer, torch.optim.SGD):
                yours, m = momentum_step(yours, gradient, m, lr=lr, momentum=0.9, weight_decay=0.1)
            else:
                yours, m, v = adamw_step(yours, gradient, m, v, done + 1, lr=lr, weight_decay=0.1)

            clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
        theirs = demos.flat_weights(model)
        comparison.append(
            {"optimizer": type(optimizer).__name__, "you moved": ud.global_norm(yours - start)}
            | {"PyTorch moved": ud.global_norm(theirs - start)}
            | {"distance between you": ud.global_norm(yours - theirs)}
        )
    show_table(comparison)

# %% [markdown]
r"""
What is left is float32 rounding.

### Keep it: `UpdateMonitor`

PyTorch's schedulers move whenever you call them, so the counting is left to you. The library's monitor skips, steps
and advances the scheduler as your clock does. It also clips, and measures how far each update moved. Here the second attempt overflows:
watch the rate wait for it.
"""

# %%
model = demos.new_model()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
monitor = ud.UpdateMonitor(model, optimizer, max_norm=1.0, scheduler=torch_scheduler(optimizer))
records = []
for index in range(5):
    loss = demos.batch_loss(model, index) * (math.inf if index == 1 else 1.0)
    loss.backward()
    records.append(monitor.step(loss))
show_table(
    {"attempt": record.attempt, "applied": record.applied, "η": record.learning_rate}
    | {"‖g‖": record.gradient_norm, "measured ‖Δθ‖": record.parameter_delta_norm}
    for record in records
)

# %% [markdown]
r"""
## What this does not show

- Which optimizer or schedule is best. Each needs its own learning rate, and we tuned none. Two short runs of a tiny model
  show how far the updates move, not what will train a large model well.
- That spikes are harmless once clipped. Clipping limits a bad batch's say, but keeps its direction. Find out where it came from.
- How long every run stalls after a spike. That depends on its size and on $\beta_2$; a smaller $\beta_2$ forgets sooner.
- That the computed step reaches the weights. In 16 bits it can be rounded away (lesson 05).

## Further reading

- PyTorch's [`SGD`](https://docs.pytorch.org/docs/stable/generated/torch.optim.SGD.html), with a note on how its momentum
  differs from other libraries', and [`AdamW`](https://docs.pytorch.org/docs/stable/generated/torch.optim.AdamW.html).
- A generator used twice, so that nothing is clipped: [in torchtitan](https://github.com/pytorch/torchtitan/pull/1258).
- Clocks that counted the wrong thing in PyTorch Lightning:
  [micro-batches](https://github.com/Lightning-AI/pytorch-lightning/issues/1476) and
  [skipped steps](https://github.com/Lightning-AI/pytorch-lightning/issues/18828).
"""

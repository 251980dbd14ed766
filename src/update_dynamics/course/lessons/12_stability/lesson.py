# %% [markdown]
r"""
# Lesson 12: Why does training become unstable?

Two runs train the same network from the same weights. Every update uses all the data, so nothing is random, and neither run has
a bug. In run A the loss falls at every update. In run B it goes *up* hundreds of times. Lesson 01 taught that a rate which
overshoots makes the loss explode. **Why does run B not explode, and which run would you keep?**

After this lesson you can:

- measure the curvature that limits the learning rate, without ever building a Hessian;
- predict where that curvature will settle, and recognise the moment from the updates alone;
- say what a warm-up buys, and what it does not;
- spot attention logits that grow out of control, and bound them.

**You need** the rate limit of lesson 01, AdamW and warm-up (lesson 04), and the measured update of lesson 06. Eigenvalues and
attention are explained as far as we use them. **Time:** about 90 minutes, on any CPU. There are four exercises.
"""

# %% tags=["setup"]
import math
from collections.abc import Callable, Iterable, Iterator

import torch

import update_dynamics as ud
from update_dynamics.course import check, hint, solution

# %% [markdown]
r"""
The network has two hidden layers of 64 tanh units, and must fit 20 points of a wavy curve. `model.loss()` is half the mean squared
error over all of them. `descend` is plain gradient descent. It pauses after each update, so that we can measure the model there.
"""

# %%
from functools import partial
from itertools import pairwise
from statistics import median

from update_dynamics.course.notebook import load_demos, ready, show_table

demos = load_demos("12_stability")


def descend(model: torch.nn.Module, rates: list[float]) -> Iterator[float]:
    """Make one update at each rate, and yield the loss that it started from."""
    parameters = list(model.parameters())
    for lr in rates:
        loss = model.loss()  # type: ignore[operator]
        if not loss < 1000:  # The run has diverged, so it ends early.
            return
        gradients = torch.autograd.grad(loss, parameters)  # Returns them, and leaves .grad alone.
        with torch.no_grad():
            for p, gradient in zip(parameters, gradients, strict=True):
                p.sub_(gradient, alpha=lr)
        yield loss.item()


UPDATES = demos.run_length(1500)
puzzle = {lr: list(descend(demos.curve_model(), [lr] * UPDATES)) for lr in (0.02, 0.2)}
demos.plot_puzzle(puzzle)
show_table(
    {"run": name, "η": lr, "updates that raised the loss": sum(b > a for a, b in pairwise(losses))}
    | {"median of the last 100 losses": median(losses[-100:])}
    for name, (lr, losses) in zip("AB", puzzle.items(), strict=True)
)

# %% [markdown]
r"""
The run that looks broken ends far lower. Something lets it overshoot, again and again, and yet never run away.

## 1. Curvature sets the limit

Take one weight, at a distance $d$ from the bottom of a bowl $L = \frac12 \lambda d^2$. The second derivative $\lambda$ is the bowl's
**curvature**. (In this lesson $\lambda$ is never the weight decay.) The gradient is $\lambda d$, so one update gives

$$d \;\leftarrow\; d - \eta \lambda d \;=\; (1 - \eta\lambda)\, d$$

| $\eta\lambda$ | The factor $1 - \eta\lambda$ | The weight |
|:--|:--|:--|
| below 1 | between 0 and 1 | approaches from one side |
| between 1 and 2 | between −1 and 0 | jumps from side to side, less far each time |
| above 2 | below −1 | jumps from side to side, further each time |

So gradient descent is stable while $\lambda < 2/\eta$. Lesson 01's loss had the curvature $2\,\text{mean}(x^2)$, which gives the limit that
you found there, $\eta = 1/\text{mean}(x^2)$.

With many weights, the curvature depends on the direction. The second derivatives form a symmetric matrix, the **Hessian** $H$. A small
move $v$ changes the gradient by $Hv$, and along a direction $v$ of length 1 the curvature is $v \cdot Hv$.

A million weights have a Hessian with $10^{12}$ entries, so we cannot store it. We do not need to. For a fixed $v$, the dot product
$g \cdot v$ of the gradient with $v$ is one number, and its derivative by weight $i$ is

$$\frac{\partial}{\partial \theta_i} \sum_j \frac{\partial L}{\partial \theta_j} v_j = \sum_j H_{ij} v_j = (Hv)_i$$

Autograd can differentiate anything that it has recorded, and `torch.autograd.grad(..., create_graph=True)` records the backward pass itself.
`grad` returns one tensor for each parameter. It refuses a parameter that the output does not depend on, unless you pass `materialize_grads=True`.

### Exercise 1: a Hessian-vector product
"""


# %% tags=["exercise"]
def hessian_vector_product(
    loss_fn: Callable[[], torch.Tensor], parameters: list[torch.Tensor], vector: torch.Tensor
) -> torch.Tensor:
    """Return H·vector, where H is the Hessian of `loss_fn()` in `parameters`.

    - `loss_fn()` computes the loss from the parameters, which have any shapes and require gradients.
    - `vector` is flat: the elements for the first parameter, row by row, then those for the second,
      and so on. Its norm need not be 1. The result is flat too, and requires no gradient.
    - The loss may be linear in some of the parameters, or not use them. It is curved in at least one.
    - Be exact up to rounding, and do not build H: use at most 5 backward passes.
    - Leave `vector`, the parameters and their `.grad` as they were. A `.grad` may hold something
      from earlier work, which must have no effect.

    Example: the loss a²·b at a = 1, b = 3 has H = [[6, 2], [2, 0]]. The vector [1, 10] gives [26, 2].
    """

    def flat_gradient(output: torch.Tensor, create_graph: bool) -> torch.Tensor:
        # materialize_grads gives zeros for a parameter that `output` does not depend on.
        parts = torch.autograd.grad(
            output, parameters, create_graph=create_graph, materialize_grads=True
        )
        return torch.cat([part.flatten() for part in parts])

    gradient = flat_gradient(loss_fn(), create_graph=True)
    return flat_gradient(gradient @ vector, create_graph=False)


# %% [markdown]
r"""
**Predict, then see it.** The dots below are the untrained network's real loss, as its weights move along a straight line. Each curve is
the parabola that *your* product predicts. One line follows the gradient, and the other a random direction. Will their curvatures
differ by a few percent, by a factor of two, or by more?
"""

# %%
demos.plot_loss_along_lines(hessian_vector_product)

# %% [markdown]
r"""
A random direction is almost flat. The loss is a narrow valley with a few steep walls, and trying random directions will not find them.

## 2. The sharpest direction

An **eigenvector** of $H$ is a direction that $H$ only stretches: $Hv = \lambda v$. The factor $\lambda$ is its **eigenvalue**, and is the
curvature along it. A symmetric matrix has a full set of them, at right angles to each other. On a quadratic loss, gradient descent
acts on each one separately, with its own factor $1 - \eta\lambda$. The first to overshoot has the largest eigenvalue, which is called the
**sharpness**, $\lambda_{\max}$.

Any vector is a sum of eigenvectors, and multiplying it by $H$ multiplies each part by its eigenvalue. Do so again and again, and one
part outgrows all the others. That is **power iteration**.

**Predict.** A network's loss also has directions that curve *down*, with negative eigenvalues. If $H$ has the eigenvalues 2 and −5, which part
outgrows the other? Is that the one that limits the rate? Now multiply by $H$ and add $5v$ each time. What are the two factors, and which part wins?

The added multiple of $v$ is called a *shift*. A shift of 5 would be too small for 2,000 and −5,000. For 0.002 and −0.005 it would make the two factors
almost equal. So your function must first find out how large a shift it needs.

### Exercise 2: the largest eigenvalue
"""


# %% tags=["exercise"]
def largest_eigenvalue(
    multiply: Callable[[torch.Tensor], torch.Tensor], size: int, iterations: int
) -> float:
    """Return the largest eigenvalue of a symmetric matrix H, as a Python float.

    - `multiply(v)` returns H·v, for a float32 vector `v` of shape (size,).
    - Largest means furthest to the right on the number line: of 2 and −5 it is 2, of 3 and −3 it is
      3, and of −1 and −4 it is −1. The eigenvalues may all be equal, even all 0.
    - Call `multiply` at most 4 × `iterations` times, however large `size` is.
    - With iterations=60, be right to within 0.1% of the largest absolute value of an eigenvalue,
      which may be anything from 1e-4 to 1e4. The checks' eigenvalues lie far enough apart for 60
      rounds of power iteration to separate them. Their eigenvectors can point anywhere.

    Example: H = [[2, −1], [−1, 2]] has the eigenvalues 1 and 3, and gives 3.0.
    """

    def dominant_direction(shift: float) -> torch.Tensor:
        v = torch.randn(size)
        for _ in range(iterations):
            v = torch.nn.functional.normalize(multiply(v) + shift * v, dim=0)
        return v

    # No eigenvalue is larger in size than this, so a slightly larger shift makes them all positive.
    radius = multiply(dominant_direction(0.0)).norm().item()
    v = dominant_direction(1.1 * radius)
    return (v @ multiply(v)).item()


# %% [markdown]
r"""
Together, your two functions measure the sharpness of any loss. Here it is before training, for three seeds of the starting weights.
"""


# %%
def measure_sharpness(
    loss_fn: Callable[[], torch.Tensor], model: torch.nn.Module, iterations: int = 25
) -> float:
    parameters: list[torch.Tensor] = list(model.parameters())
    size = sum(p.numel() for p in parameters)
    return largest_eigenvalue(
        lambda v: hessian_vector_product(loss_fn, parameters, v), size, iterations
    )


torch.manual_seed(0)  # Power iteration starts from a random vector.
if ready(hessian_vector_product, largest_eigenvalue):
    models = {seed: demos.curve_model(seed) for seed in demos.seeds(3)}
    at_start = {seed: measure_sharpness(model.loss, model) for seed, model in models.items()}
    show_table({"seed": seed, "sharpness": x, "rate limit": 2 / x} for seed, x in at_start.items())

# %% [markdown]
r"""
Both of the puzzle's rates start below the limit. If the loss were one fixed bowl, both runs would settle down. But the curvature
changes as the weights move, and training tends to make it *grow*.

**Predict.** Suppose that the sharpness grows whenever it can, and that no run diverges. Write down its value after 1,500 updates at
$\eta = 0.1$, and at $\eta = 0.2$. What about $\eta = 0.02$?
"""


# %%
def sharpness_trace(seed: int, rates: list[float], every: int) -> dict[int, float]:
    """The sharpness at the start, and after every `every` updates."""
    model = demos.curve_model(seed)
    trace = {0: measure_sharpness(model.loss, model)}
    for update, _ in enumerate(descend(model, rates), 1):
        if update % every == 0:
            trace[update] = measure_sharpness(model.loss, model)
    return trace


if ready(hessian_vector_product, largest_eigenvalue):
    traces = {
        lr: [sharpness_trace(seed, [lr] * UPDATES, every=150) for seed in demos.seeds(3)]
        for lr in (0.02, 0.1, 0.2)
    }
    demos.plot_sharpness(traces)
    settled = {lr: [median([*run.values()][-5:]) for run in runs] for lr, runs in traces.items()}
    show_table(
        {"η": lr, "predicted, 2/η": 2 / lr}
        | {f"measured, seed {seed}": value for seed, value in enumerate(values)}
        for lr, values in settled.items()
    )

# %% [markdown]
r"""
Power iteration reads low now and then, when the top eigenvalues lie close together, so the table gives the median of each run's last five
measurements. At the two higher rates, the sharpness climbs to $2/\eta$ and stays
there. This is the **edge of stability**. In lesson 01 the curvature set a limit on the rate; here the rate sets the curvature.

That solves the puzzle. Above $2/\eta$ the weights swing across the sharpest direction, further each time, and the loss rises. A wide swing
leaves the region where the loss is a parabola, and pushes the weights to where the valley is wider. The sharpness drops, the swing
dies down, and the climb starts again. All the while, run B moves along the valley's floor at ten times run A's rate, so B is the run to keep.

The law has a condition, and $\eta = 0.02$ shows it: $2/\eta$ is a ceiling, not a target. That run is nowhere near its ceiling when it ends.
A perfectly smooth loss can therefore mean that the rate is far lower than it could be.

## 3. The cheap sign

Each of those measurements cost about 50 Hessian-vector products, which is more than a large run can spare often. But the swing itself is easy to
see. At the edge, the factor $1 - \eta\lambda$ is $-1$: along the sharpest direction each update undoes the one before. Far below the edge, each
update nearly repeats the one before. The cosine of the angle between two successive updates tells these apart:

$$\cos_t = \frac{\Delta\theta_t \cdot \Delta\theta_{t-1}}{\|\Delta\theta_t\|\,\|\Delta\theta_{t-1}\|}$$

It needs no extra pass through the model. As in lesson 06, $\Delta\theta$ is the change that was really made, so you can measure it under any optimizer.

### Exercise 3: the cosine of successive updates
"""


# %% tags=["exercise"]
class UpdateCosine:
    """Follows a model's weights, and compares each update with the one before it."""

    def __init__(self, parameters: Iterable[torch.Tensor]) -> None:
        """Called before the first update. `parameters` may be a list or `model.parameters()`.

        They are float32 tensors of any shapes, which an optimizer will change in place.
        """
        self.parameters = list(parameters)
        self.weights = torch.cat([p.detach().flatten() for p in self.parameters])
        self.update = torch.zeros_like(self.weights)

    def after_step(self) -> float | None:
        """Called after each update. Return its cosine with the one before, as a Python float.

        - An update is the change of all the weights, as one vector, since the previous call. The
          first one is the change since this object was made.
        - Return None where there is no angle: after the first update, and whenever one of the two
          updates is exactly zero. An update as small as 1e-6 still has a direction.
        - Leave the weights unchanged. `.grad` may hold anything, or None.

        Example: weights that go from [5, 5] to [6, 5], [7, 6] and [6, 5] give None, 0.707 and −1.0.
        """
        weights = torch.cat([p.detach().flatten() for p in self.parameters])
        previous, self.update = self.update, weights - self.weights
        self.weights = weights
        lengths = (previous.norm() * self.update.norm()).item()
        return (previous @ self.update).item() / lengths if lengths > 0 else None


# %% [markdown]
r"""
**Predict, then see it.** The next run starts at $\eta = 0.2$. After 500 updates, when it is at the edge, we halve the rate. What is the
cosine just before the cut, and just after it? What does the sharpness do next, and what does the cosine do then?
"""

# %%
if ready(hessian_vector_product, largest_eigenvalue, UpdateCosine):
    rates = [0.2] * (UPDATES // 3) + [0.1] * UPDATES
    model = demos.curve_model()
    tracker = UpdateCosine(model.parameters())
    cosines, trace = [], {}
    for update, _ in enumerate(descend(model, rates), 1):
        cosines.append(tracker.after_step())
        if update % 50 == 0:
            trace[update] = measure_sharpness(model.loss, model)
    demos.plot_rate_cut(rates, trace, cosines)

# %% [markdown]
r"""
The cosine is near $+1$ while the sharpness climbs. It falls to $-1$ a little after the sharpness has passed the ceiling, as a swing needs time to
grow. At first it comes back after each burst of swings, because the burst has pushed the sharpness down. Halving the rate doubles the ceiling: the
swings stop at once, and the sharpness climbs until they start again. Here a lower rate buys calm only for a while.

A brief dip proves little. The very first updates also jump from side to side, which needs only $\eta\lambda > 1$, but that swing dies out. The sign of the
edge is a negative cosine that stays, or keeps returning.

### Where the sign fails

Real runs have mini-batches and momentum. The next cell trains a small language model, an MLP that predicts the next byte of the Python
documentation, on a fresh batch at each update. It reports how near the edge each run ends, as $\eta\lambda_{\max}/2$ on one fixed batch, and the
median of its last 50 cosines. Each range covers three seeds.

**Predict.** Two independent random vectors with thousands of elements are almost at right angles. What does that do to the cosine when
batches are small? And AdamW's momentum keeps $\beta_1 = 0.9$ of its last value. If the gradients were pure noise, what cosine would that give?
"""


# %%
def noisy_run(optimizer_class: type, lr: float, batch_size: int, seed: int) -> dict:
    model = demos.byte_mlp(width=32, seed=seed)
    optimizer, tracker = optimizer_class(model.parameters(), lr), UpdateCosine(model.parameters())
    batches, cosines = demos.byte_batches(batch_size, seed), []
    for _ in range(demos.run_length(150)):
        model.loss(*next(batches)).backward()
        optimizer.step()
        optimizer.zero_grad()
        cosines.append(tracker.after_step())
    fixed_batch = next(demos.byte_batches(512, seed=100))
    sharpness = measure_sharpness(lambda: model.loss(*fixed_batch), model)
    return {
        "η·sharpness / 2": lr * sharpness / 2,
        "cosine": median(cosine for cosine in cosines[-50:] if cosine is not None),
    }


if ready(hessian_vector_product, largest_eigenvalue, UpdateCosine):
    SGD, AdamW = torch.optim.SGD, torch.optim.AdamW
    settings = [(SGD, 0.05, 512), (SGD, 0.5, 512), (SGD, 0.5, 16), (AdamW, 0.01, 16)]
    noisy = {each: [noisy_run(*each, seed) for seed in demos.seeds(3)] for each in settings}
    show_table(
        {"optimizer": optimizer_class.__name__, "η": lr, "batch": size} | demos.ranges(runs)
        for (optimizer_class, lr, size), runs in noisy.items()
    )

# %% [markdown]
r"""
With mini-batches the ceiling is only a rough guide: one measurement on one batch can be well above it, or below. Even so, the first row is far from the
edge and the next two are around it. With large batches the sign still works: the cosine is positive in the first row, and clearly negative in the second.
With small batches it is near 0 at the same rate, because noise makes up most of each update and hides the swing.

Under AdamW, each update is about 0.9 times the one before, plus a new part. Pure noise would put that part at right angles and leave the length
as it was, which gives a cosine near 0.9. The measured one is only a little higher, so it is no proof of stability.

The last row's $\eta\lambda_{\max}/2$ proves nothing either. AdamW divides each weight's step by the size of its recent gradients, so $2/\eta$ is not its
limit. Cohen and others (2022) found that on the full batch Adam has an edge of its own. It lies at $38/\eta$ for $\beta_1 = 0.9$, in the Hessian rescaled
by those same divisors. So use the cosine to compare a run with its own past, at one batch size and one $\beta_1$.

## 4. What warm-up buys

Gradient descent can push the sharpness down to $2/\eta$, but only by swinging, and a swing that grows too fast never comes back. At
$\eta\lambda = 5$, each jump is four times as long as the last.

**Predict.** From the sharpness before training, what is the highest rate that should survive with no warm-up? Now let the rate rise
in equal steps over 300 updates. Can a run survive at $\eta = 0.6$? If so, what must its sharpness be at the end?
"""


# %%
def warmed_up(lr: float, warmup: int) -> list[float]:
    return [lr * min(1, (done + 1) / max(warmup, 1)) for done in range(demos.run_length(400))]


def final_loss(seed: int, rates: list[float]) -> float | None:
    """The median of the last 50 losses, or None if the run diverged."""
    losses = list(descend(demos.curve_model(seed), rates))
    return median(losses[-50:]) if len(losses) == len(rates) else None


outcomes = {
    (lr, warmup): [final_loss(seed, warmed_up(lr, warmup)) for seed in demos.seeds(5)]
    for lr in (0.3, 0.45, 0.6, 1.2)
    for warmup in (0, 300)
}
demos.show_survivors(outcomes)

if ready(hessian_vector_product, largest_eigenvalue):
    rates = warmed_up(0.6, 300)
    warm_traces = [sharpness_trace(seed, rates, every=40) for seed in demos.seeds(3)]
    demos.plot_warmup(rates, warm_traces)

# %% [markdown]
r"""
The starting sharpness gave a limit of about 0.25, and that is too strict. At $\eta = 0.3$ the first swings throw the weights into a flatter region, and
the run recovers. At 0.45 it is a matter of luck. At 0.6 no seed survives without a warm-up, and with one, most or all of them do. Whether a
run survives can depend on the last digit of the rounding, so a higher rate sometimes has more survivors than a lower one.

The figure shows how. The ceiling $2/\eta$ starts high and comes down slowly, so the sharpness is never far above it for long. Each burst of swings
has only a little sharpness to remove. The survivors end near $2/0.6$, well below the sharpness that they started with. **A warm-up moves the model to a
place where the full rate is stable.**

It is no guarantee: the highest rate fails either way. Nor does it lower the loss in these short runs. What it buys is a wider range of rates that
work, which matters most when you can afford only one run.

## 5. An instability that nobody injected

Transformers have a way of their own to fail. In an **attention head**, each position makes a *query* $q$ and a *key* $k$, of $d$ numbers each, by
multiplying its features by two learned matrices. Position $i$ gives every position $j$ up to itself a score, the **attention logit**

$$s_{ij} = \frac{q_i \cdot k_j}{\sqrt d}$$

A softmax over $j$ turns the scores into *attention weights*, which say how much position $i$ reads from each of them. The next cell trains a two-layer
transformer with $d = 16$ to predict the next character, for 300 updates. It has all the usual protection: AdamW, clipping, a warm-up and cosine
decay. It has no weight decay.
"""


# %%
def plain_logits(queries: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
    return queries @ keys.mT / math.sqrt(queries.shape[-1])  # .mT swaps the last two axes.


plain = {0.01: demos.train_transformer(plain_logits, lr=0.01)}
print(f"η = 0.01: held-out loss {plain[0.01].loss:.2f}")
print(f"largest attention logit {plain[0.01].largest_logit:.1f}")

# %% [markdown]
r"""
**Predict.** AdamW's steps are in proportion to $\eta$, however small the gradient is. Once they have outgrown the starting weights, the weights
are in proportion to $\eta$ too. The features are normalised, so their size stays the same. Count how many learned matrices one logit is the
product of. What is the largest logit at $\eta = 0.1$, and at $\eta = 1$? Will the loss become NaN?

The next cell also reports the *top weight*: the largest attention weight of a query, averaged over all queries.
"""

# %%
plain |= {lr: demos.train_transformer(plain_logits, lr) for lr in (0.1, 1.0)}
demos.plot_attention(plain)
show_table(
    {"η": lr, "predicted logit": round(plain[0.01].largest_logit * (lr / 0.01) ** 2)}
    | {"largest logit": round(run.largest_logit), "top weight": run.top_weight}
    | {"held-out loss": run.loss}
    for lr, run in plain.items()
)

# %% [markdown]
r"""
Two matrices make the logits grow about as $\eta^2$. At the two higher rates the top weight is near 1, so each position
reads from one place only. Such a softmax is saturated: a small change in a logit no longer changes the attention weights, so
hardly any gradient says where else to look.

No loss became NaN. At $\eta = 1$ it jumps up early and comes back, and the model ends up having learned less. Clipping was on all along, but AdamW's step hardly depends on the gradient's size (lesson 06). From the loss
alone you could not tell why, so **log the largest attention logit**.

The cure goes to the cause. A dot product is two lengths times a cosine. **QK-norm** fixes the two lengths, and leaves the model only the angle.

### Exercise 4: QK-norm
"""


# %% tags=["exercise"]
def qk_norm_logits(queries: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
    """Return the attention logits q·k / √d, after each query and each key has been rescaled.

    - `queries` has the shape (..., m, d) and `keys` (..., n, d), with the same leading axes, if
      any. The result has the shape (..., m, n) and their dtype. Apply no mask and no softmax.
    - Each vector keeps its direction, and its d elements get a root mean square of 1.
    - A vector of zeros gives logits of 0, and finite gradients. To that end you may add up to 1e-5
      to every mean square.
    - The model trains through this function, so autograd must see all of it.
    - The inputs may be float16, with elements in the thousands. Leave them unchanged.

    Example: the query [3, 0] and the keys [5, 0], [0, 2] and [−1, −1] give [1.414, 0, −1].
    """

    def unit_rms(vectors: torch.Tensor) -> torch.Tensor:
        wide = vectors.float()  # Float16 cannot hold the square of 256.
        return (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(vectors.dtype)

    return unit_rms(queries) @ unit_rms(keys).mT / math.sqrt(queries.shape[-1])


# %% [markdown]
r"""
**Predict, then see it.** How long is a vector of $d = 16$ elements whose root mean square is 1? From that, what is the largest logit that
your function can ever return? The same three runs now use it, with the same starting weights and batches.
"""

# %%
if ready(qk_norm_logits):
    normed = {lr: demos.train_transformer(qk_norm_logits, lr) for lr in plain}
    show_table(
        {"η": lr, "bound, √d": math.sqrt(16), "largest logit": run.largest_logit}
        | {"top weight": run.top_weight, "held-out loss": run.loss}
        | {"without QK-norm": plain[lr].loss}
        for lr, run in normed.items()
    )

# %% [markdown]
r"""
The logits press against their bound at every rate, and the high rates do far less harm. So a good part of that harm did come through attention.

### The other softmax, and z-loss

The model's output has logits too, one for each character. Its probabilities are $e^{y_c}/Z$, where $Z = \sum_c e^{y_c}$. Add the same number to every
logit, and $\log Z$ grows by that number while no probability changes. The loss cannot see this shift, so nothing pulls it back if the updates let it drift.
In 16 bits that is dangerous, because larger numbers are rounded more coarsely (lesson 05). **z-loss** is a small extra loss that does see it:
a coefficient times the mean of $(\log Z)^2$.

**Predict.** At $\eta = 1$ with QK-norm, will z-loss bring $\log Z$ nearer to 0? Will it lower the held-out loss? The usual coefficient is 0.0001.
"""


# %%
def z_loss(logits: torch.Tensor, coefficient: float) -> torch.Tensor:
    """Add this to the cross-entropy. If a batch has padding, pass only the valid targets' logits."""
    return coefficient * logits.float().logsumexp(dim=-1).square().mean()


if ready(qk_norm_logits):
    with_z = {0.0: normed[1.0]} | {
        c: demos.train_transformer(qk_norm_logits, 1.0, extra_loss=partial(z_loss, coefficient=c))
        for c in (0.0001, 0.01)
    }
    show_table(
        {"coefficient": c, "RMS of log Z": run.log_z, "held-out cross-entropy": run.loss}
        for c, run in with_z.items()
    )

# %% [markdown]
r"""
An untrained model has $\log Z$ near $\ln 128 \approx 5$, for its 128 characters. At this rate it has drifted far above that. In so short a run, the usual
coefficient only slows the drift, and one a hundred times larger removes it. The three losses lie close together, and one seed cannot tell us whether their
differences mean anything.

### The range of workable rates

Here is a stored sweep of the same code, over seven rates and four other seeds. Each line is the median and each band runs from the best
seed to the worst.
"""

# %%
demos.plot_stored_sweep()

# %% [markdown]
r"""
Call a rate *workable* if its median loss is within 0.15 of the best. Three things stand out.

- **QK-norm widens the range, and does not lower the best loss.** The highest workable rate rises from 0.03 to 0.3. At the best rate, the seeds with and
  without it overlap. Like warm-up, it makes a poor choice of rate cheaper.
- **The logits follow the prediction.** Without QK-norm, the fitted power of $\eta$ is close to 2. With it, the power is 0.
- **z-loss lowers $\log Z$, and here nothing else.** Only the larger coefficient lowers it much. In the first two panels, the lines with and without z-loss
  nearly coincide: at no rate does it lower the loss by more than the seeds differ. The table counts $\eta = 1$ as workable for QK-norm with z-loss 0.0001,
  but that median is only just under our threshold, and its seeds overlap those of QK-norm alone.

Wortsman and others found both failures in far larger transformers. The one in attention reproduces at our size. The one that z-loss is meant for does not:
$\log Z$ drifts, but the loss does not suffer from it.

## 6. Cross-check against PyTorch and the library

A network with 8 units in each layer is small enough for PyTorch to build its whole Hessian and find every eigenvalue. For QK-norm, the reference is
the layer that Qwen3 uses for it, followed by PyTorch's own attention.
"""

# %%
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers.models.qwen3.modeling_qwen3 import Qwen3RMSNorm

if ready(hessian_vector_product, largest_eigenvalue, qk_norm_logits):
    small = demos.curve_model(width=8)
    hessian = demos.exact_hessian(small)
    vector = torch.randn(len(hessian))
    q, k, v = 10 * torch.randn(3, 2, 5, 16)  # Queries, keys, and the values that attention reads.
    norm = Qwen3RMSNorm(16)
    comparisons: dict[str, tuple] = {
        "Hessian-vector product": (
            hessian_vector_product(small.loss, list(small.parameters()), vector),
            hessian @ vector,
        ),
        "sharpness": (
            torch.tensor(measure_sharpness(small.loss, small, iterations=60)),
            torch.linalg.eigvalsh(hessian)[-1],
        ),
        "attention with QK-norm": (
            qk_norm_logits(q, k).softmax(dim=-1) @ v,
            scaled_dot_product_attention(norm(q), norm(k), v),
        ),
    }
    errors = {name: ((a - b).norm() / b.norm()).item() for name, (a, b) in comparisons.items()}
    show_table(
        {"quantity": name, "relative difference": error, "agree": error < 1e-3}
        for name, error in errors.items()
    )

# %% [markdown]
r"""
### Keep them

`ud.sharpness` uses the Lanczos method, a relative of power iteration that learns more from each product and stops when it has converged. Here it
measures lesson 06's tiny Llama beside yours. PyTorch's fused attention kernels may have no second derivative, so your function needs the plain
kernel to be chosen; the library does that itself. Yours can read a little low here too.
`ud.watch` can record the cosine in any training loop.
"""

# %%
llama, batch = demos.tiny_model(), demos.training_batch(0, size=4, max_length=16)
llama_sharpness = {"library": ud.sharpness(lambda: llama(**batch).loss, llama.parameters())}
if ready(hessian_vector_product, largest_eigenvalue):
    with sdpa_kernel(SDPBackend.MATH):
        llama_sharpness["yours"] = measure_sharpness(lambda: llama(**batch).loss, llama, 40)

optimizer = torch.optim.SGD(llama.parameters(), lr=0.5)
watcher = ud.watch(llama, optimizer, update_cosine=True)
your_tracker = UpdateCosine(llama.parameters()) if ready(UpdateCosine) else None
for _ in range(5):
    llama(**batch).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    your_cosine = your_tracker.after_step() if your_tracker else None
watcher.close()
llama_cosine = {"library": watcher.last.update_cosine, "yours": your_cosine}  # type: ignore[union-attr]
show_table(
    [
        {"quantity": "sharpness at the start", **llama_sharpness},
        {"quantity": "cosine of the fifth update", **llama_cosine},
    ]
)

# %% [markdown]
r"""
In a run of your own, log the cosine and each layer's largest attention logit, and measure the sharpness now and then on one fixed batch. If the
logits keep growing, try QK-norm in the next run; adding it to a trained model changes what that model computes.

## What this does not show

- That $2/\eta$ is every optimizer's ceiling. It belongs to gradient descent with no momentum, and it is exact only for the full batch.
- That a flatter model is a better one. We used the sharpness only to explain which rates are stable.
- That $\sqrt d$ bounds the logits of a real model. Its QK-norm usually has a learned gain, which can raise the bound. Our transformer's other
  norm layers have no gain either; with one, the logits can grow faster than $\eta^2$.
- That z-loss is useless. Our runs are short and in float32. Wortsman and others saw the output logits become very negative late in far longer
  bfloat16 runs with no weight decay, and z-loss cured that.
- Which rates work for a large model. Wortsman and others found that, without QK-norm, larger models fail at lower rates.

## Further reading

- Cohen and others (2021), [Gradient descent on neural networks typically occurs at the edge of stability](https://arxiv.org/abs/2103.00065), and
  (2022), [Adaptive gradient methods at the edge of stability](https://arxiv.org/abs/2207.14484).
- Damian, Nichani and Lee, [Self-stabilization: the implicit bias of gradient descent at the edge of stability](https://arxiv.org/abs/2209.15594):
  why a swing lowers the sharpness.
- Kalra and Barkeshli, [Why warmup the learning rate?](https://arxiv.org/abs/2406.09405): the same benefit, under SGD and under Adam.
- Wortsman and others, [Small-scale proxies for large-scale Transformer training instabilities](https://arxiv.org/abs/2309.14322): the experiment
  that section 5 shrinks.
- Pearlmutter, [Fast exact multiplication by the Hessian](https://doi.org/10.1162/neco.1994.6.1.147).
"""

import torch

from update_dynamics.course.expectations import Call


def test_against_autograd(answer):
    """The result is the gradient that autograd finds."""
    logits, target = torch.randn(5, requires_grad=True), torch.rand(5).softmax(dim=0)
    torch.nn.functional.cross_entropy(logits, target).backward()
    Call(answer, logits.detach(), target).gives(logits.grad, atol=1e-6)

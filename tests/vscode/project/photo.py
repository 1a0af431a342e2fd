import filters
import torch


def rings(rows, columns):
    y = torch.linspace(-6, 6, rows)
    x = torch.linspace(-9, 9, columns)
    return torch.hypot(y[:, None], x).cos()


def develop(lens):
    image = rings(24, 36)
    result = torch.zeros(24, 36)
    source, target = image.numpy(), result.numpy()
    filters.blur(source, target)
    print(f"from {result.min():.4f} to {result.max():.4f}")
    return result * filters.exposure(lens)


develop(lens=None)

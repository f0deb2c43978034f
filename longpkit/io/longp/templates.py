"""LonGP's kernel and prior files as longpkit's kernel and prior tables."""

from pathlib import Path
from typing import Any

from longpkit.errors import InputError, listing
from longpkit.io.longp.syntax import Line, read_lines

KERNELS = {"se": "se", "pe": "periodic", "ns": "warped", "ca": "categorical", "bi": "binary"}
_FUNCTIONS = {
    "se": "gpcf_sexp",
    "ns": "gpcf_sexp",
    "pe": "gpcf_periodic",
    "co": "gpcf_constant",
    "ca": "gpcf_cat",
    "bi": "gpcf_mask",
    "lik": "lik_gaussian",
}
# A Student t with this many degrees of freedom is a normal distribution.
_NORMAL = 1e6


class KernelFiles:
    """The rows of a project's kernel file, and the priors that they point to."""

    def __init__(self, kernel_file: Path, prior_file: Path) -> None:
        self.kernel_file, self.prior_file = kernel_file.name, prior_file.name
        rows = read_lines(kernel_file)
        used = [row for row in rows if not row.text("kernelName").endswith("_inter")]
        self.has_inter_rows = len(used) < len(rows)
        self.rows = {row.whole("kernelType"): row for row in used}
        self.priors = {row.whole("priorID"): row for row in read_lines(prior_file)}
        for row in used:
            wanted = _FUNCTIONS.get(row.text("kernelName"))
            if wanted and row.text("kernelFunc") != f"{wanted}()":
                raise row.error(
                    f"the kernel {row.text('kernelName')} must have kernelFunc={wanted}()."
                )

    def row_of(self, covariate: Line) -> Line:
        """The row that a covariate's kernelType points to."""
        row = self.rows.get(covariate.whole("kernelType"))
        if row is None or row.text("kernelName") not in KERNELS:
            usable = (
                key for key, other in self.rows.items() if other.text("kernelName") in KERNELS
            )
            raise covariate.error(
                f"kernelType={covariate.text('kernelType')} is no covariate's kernel in "
                f"{self.kernel_file}. Choose from {listing(usable)}."
            )
        return row

    def named(self, name: str) -> Line:
        """The row of the constant kernel `co` or of the likelihood `lik`."""
        for row in self.rows.values():
            if row.text("kernelName") == name:
                return row
        raise InputError(f"{self.kernel_file} has no row with kernelName={name}. Add it.")

    def covariate(self, line: Line) -> dict[str, Any]:
        """A covariate's table. Its own line overrides the kernel row's settings."""
        row = self.row_of(line)
        table: dict[str, Any] = {"kernel": KERNELS[row.text("kernelName")]}
        own = Line(line.place, row.values | line.values)
        if table["kernel"] == "warped":
            # A falling sigmoid is a mirror image of a rising one, and gives the same kernel.
            table |= {"steepness": abs(own.number("a")), "center": own.number("b")}
        elif table["kernel"] == "periodic":
            table["period"] = own.number("period")
        return table | {"interact": line.flag("interaction"), "force": line.flag("selected")}

    def prior(self, row: Line, parameter: str) -> dict[str, Any]:
        """The prior of one parameter of a kernel row. Left-out values have GPstuff's defaults."""
        key = f"{parameter}_prior"
        if row.whole(key) not in self.priors:
            raise row.error(f"{self.prior_file} has no priorID={row.text(key)}. Add it there.")
        line = self.priors[row.whole(key)]
        function = line.text("priorFunc").removeprefix("prior_").removesuffix("()")
        s2, nu = line.number("s2", 1.0), line.number("nu", 4.0)
        if s2 <= 0:
            raise line.error("s2 is a variance, and must be positive.")
        if function in ("t", "sqrtt", "gaussian"):
            if line.number("mu", 0.0):
                raise line.error(f"prior_{function}() is supported with mu=0 only.")
            family = "sqrt_half_t" if function == "sqrtt" else "half_t"
            df = _NORMAL if function == "gaussian" else nu
            return {"family": family, "df": df, "scale": s2**0.5}
        shape = line.number("sh", 4.0)
        others: dict[str, dict[str, Any]] = {
            "loggaussian": {"family": "log_normal", "mu": line.number("mu", 0.0), "sigma": s2**0.5},
            "sinvchi2": {"family": "scaled_inv_chi2", "df": nu, "scale": s2},
            "gamma": {"family": "gamma", "shape": shape, "rate": line.number("is", 1.0)},
            "invgamma": {"family": "inverse_gamma", "shape": shape, "scale": line.number("s", 1.0)},
        }
        if function == "fixed":
            return {"family": "fixed", "value": row.number(parameter)}
        if function not in others:
            known = (f"prior_{name}()" for name in ("t", "sqrtt", "gaussian", *others, "fixed"))
            raise line.error(f"{line.text('priorFunc')} is not supported. Use {listing(known)}.")
        return others[function]

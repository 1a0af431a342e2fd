use pyo3::prelude::*;

#[pyfunction]
fn each(callback: &PyAny) -> PyResult<&PyAny> {
    let number = std::process::id(); // first
    let result = callback.call1((number,)); // call
    std::os::unix::process::parent_id(); // last
    result
}

#[pymodule]
fn example(_py: Python, module: &PyModule) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(each, module)?)
}

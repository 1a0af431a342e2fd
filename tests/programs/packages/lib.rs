use pyo3::prelude::*;

#[pyfunction]
fn pick(values: Vec<i64>, index: usize) -> i64 {
    let picked = values[index]; // line: pick
    picked * 2
}

#[pymodule]
fn picker(_py: Python, m: &PyModule) -> PyResult<()> {
    m.add_function(wrap_pyfunction!(pick, m)?)
}

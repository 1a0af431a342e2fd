// Panics of each kind of payload, in a library that Python calls through ctypes.

#[no_mangle]
pub extern "C" fn literal(_: usize) {
    panic!("the table is empty"); // line: literal
}

#[no_mangle]
pub extern "C" fn formatted(row: usize) {
    panic!("row {} is missing", row); // line: formatted
}

#[no_mangle]
pub extern "C" fn index(row: usize) -> u8 {
    [1, 2, 3][row] // line: index
}

#[no_mangle]
pub extern "C" fn number(row: usize) {
    std::panic::panic_any(row); // line: number
}

#[no_mangle]
pub extern "C" fn caught(row: usize) {
    let _ = std::panic::catch_unwind(|| panic!("row {} was caught", row));
}

#[no_mangle]
pub extern "C" fn after_caught(row: usize) {
    caught(row);
    formatted(row);
}

#[no_mangle]
pub extern "C" fn plain_abort(row: usize) {
    caught(row);
    std::process::abort();
}

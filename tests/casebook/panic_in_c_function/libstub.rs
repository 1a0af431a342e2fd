#[no_mangle]
pub extern "C" fn read_register(number: usize) -> u64 {
    match [0u64; 16].get(number) {
        Some(value) => *value,
        None => panic!("there is no register number {}", number),
    }
}

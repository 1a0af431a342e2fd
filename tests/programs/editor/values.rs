// Rust values for an editor to open.

pub struct Point {
    x: i32,
    name: String,
}

#[no_mangle]
pub extern "C" fn look(size: i32) -> usize {
    let numbers: Vec<i32> = (0..size).collect();
    let part = &numbers[5..8];
    let word = "word";
    let point = Point { x: 3, name: String::from("three") };
    let near = &point;
    let maybe = Some(4u8);
    let total = numbers.len() + part.len() + word.len() + near.name.len(); // line: stop
    total + near.x as usize + maybe.unwrap_or(0) as usize
}

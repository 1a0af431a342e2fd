use std::sync::Mutex;

static HANDLES: Mutex<Vec<i32>> = Mutex::new(Vec::new());

#[no_mangle]
pub extern "C" fn manifest_open() -> i32 {
    let mut handles = HANDLES.lock().unwrap();
    let handle = handles.last().map_or(1, |last| last + 1);
    handles.push(handle);
    handle
}

#[no_mangle]
pub extern "C" fn manifest_each(visit: extern "C" fn(i32)) {
    for handle in HANDLES.lock().unwrap().iter() {
        visit(*handle);
    }
}

#[no_mangle]
pub extern "C" fn manifest_close(handle: i32) {
    HANDLES.lock().unwrap().retain(|each| *each != handle);
}

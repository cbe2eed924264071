//! The handler that XLA calls, through the C interface of its FFI.

use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use ferrocute::load::{Error, Stream};
use ferrocute_ffi::xla::{
    XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR, XLA_FFI_Api, XLA_FFI_Api_Version, XLA_FFI_ArgType,
    XLA_FFI_AttrType, XLA_FFI_ByteSpan, XLA_FFI_CallFrame, XLA_FFI_DeviceOrdinal_Get_Args,
    XLA_FFI_Error, XLA_FFI_Error_Code, XLA_FFI_Error_Create_Args, XLA_FFI_ExecutionStage,
    XLA_FFI_Extension_Type, XLA_FFI_Handler_TraitsBits, XLA_FFI_Metadata_Extension,
    XLA_FFI_RetType, XLA_FFI_Stream_Get_Args,
};
use ferrocute_ffi::{DLDevice, DLDeviceType};
use pyo3::prelude::*;

use super::buffer::Buffers;
use super::call::{Call, Placement};

type Handler = unsafe extern "C" fn(*mut XLA_FFI_CallFrame) -> *mut XLA_FFI_Error;

/// The address of the handler for CUDA or for the CPU. XLA may record a capturable one's launches
/// in a command buffer, and then replay them without calling it.
#[pyfunction]
pub(super) fn xla_handler(is_cuda: bool, is_capturable: bool) -> usize {
    let handler: Handler = match (is_cuda, is_capturable) {
        (true, true) => handle::<true, true>,
        (true, false) => handle::<true, false>,
        (false, _) => handle::<false, false>,
    };
    handler as usize
}

enum Failure {
    Xla(*mut XLA_FFI_Error),
    Ours(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Failure::Ours(error)
    }
}

/// # Safety
/// The frame must be one that XLA made for this call.
unsafe extern "C" fn handle<const IS_CUDA: bool, const IS_CAPTURABLE: bool>(
    frame: *mut XLA_FFI_CallFrame,
) -> *mut XLA_FFI_Error {
    // SAFETY: the frame and all that it points to are valid, and an extension is what it says.
    unsafe {
        let frame = &*frame;
        let kind = frame.extension_start.as_ref().map(|extension| extension.type_);
        if kind == Some(XLA_FFI_Extension_Type::XLA_FFI_Extension_Metadata) {
            let metadata = (*frame.extension_start.cast::<XLA_FFI_Metadata_Extension>()).metadata;
            (*metadata).api_version = XLA_FFI_Api_Version {
                struct_size: size_of::<XLA_FFI_Api_Version>(),
                extension_start: ptr::null_mut(),
                major_version: XLA_FFI_API_MAJOR as i32,
                minor_version: XLA_FFI_API_MINOR as i32,
            };
            let bit = XLA_FFI_Handler_TraitsBits::XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE;
            (*metadata).traits = if IS_CAPTURABLE { bit } else { 0 };
            return ptr::null_mut();
        }
        match catch_unwind(AssertUnwindSafe(|| execute(frame, IS_CUDA))) {
            Ok(Ok(())) => ptr::null_mut(),
            Ok(Err(Failure::Xla(error))) => error,
            Ok(Err(Failure::Ours(error))) => report(&*frame.api, &error),
            Err(_) => report(&*frame.api, &Error::Runtime("a bug in Ferrocute's handler".into())),
        }
    }
}

/// # Safety
/// `start` must point to `length` items that live for `'a`, unless that is 0.
pub(super) unsafe fn items<'a, T>(start: *const T, length: i64) -> &'a [T] {
    // SAFETY: the caller vouches for it.
    if length > 0 { unsafe { slice::from_raw_parts(start, length as usize) } } else { &[] }
}

/// # Safety
/// As for [`handle`].
unsafe fn execute(frame: &XLA_FFI_CallFrame, is_cuda: bool) -> Result<(), Failure> {
    let XLA_FFI_CallFrame { args, rets, .. } = frame;
    if frame.stage != XLA_FFI_ExecutionStage::XLA_FFI_ExecutionStage_EXECUTE {
        return Err(Error::Runtime("Ferrocute's handler has only the execute stage".into()).into());
    }
    // SAFETY: each list has the size that is given with it, and each item is what its type says.
    // Running a program trusts its author, and so the bundle and the plan in it.
    unsafe {
        let operands = items(args.types, args.size);
        let results = items(rets.types, rets.size);
        if operands.iter().any(|&kind| kind != XLA_FFI_ArgType::XLA_FFI_ArgType_BUFFER)
            || results.iter().any(|&kind| kind != XLA_FFI_RetType::XLA_FFI_RetType_BUFFER)
        {
            return Err(Error::Type("a Ferrocute call takes only buffers".into()).into());
        }
        let operands = items(args.args.cast(), args.size);
        let buffers = Buffers { operands, results: items(rets.rets.cast(), rets.size) };
        let call = Call::find(attribute(frame, "plan")?, || attribute(frame, "bundle"))?;
        let placement = place(frame, is_cuda)?;
        // Host code runs on this thread too.
        let _kept = ferrocute_sim::KeepSubnormals::new();
        Ok(call.run(buffers, placement)?)
    }
}

/// # Safety
/// As for [`handle`].
#[inline]
unsafe fn attribute<'a>(frame: &'a XLA_FFI_CallFrame, name: &str) -> Result<&'a [u8], Error> {
    let attributes = &frame.attrs;
    // SAFETY: the three lists have one size, and a string attribute is a span.
    unsafe {
        let bytes = |span: *mut XLA_FFI_ByteSpan| items((*span).ptr.cast(), (*span).len as i64);
        for index in 0..attributes.size as usize {
            if *attributes.types.add(index) == XLA_FFI_AttrType::XLA_FFI_AttrType_STRING
                && bytes(*attributes.names.add(index)) == name.as_bytes()
            {
                return Ok(bytes((*attributes.attrs.add(index)).cast()));
            }
        }
    }
    Err(Error::Value(format!("a Ferrocute call needs the string attribute `{name}`")))
}

/// The call's device and stream.
///
/// # Safety
/// As for [`handle`].
#[inline]
unsafe fn place(frame: &XLA_FFI_CallFrame, is_cuda: bool) -> Result<Placement, Failure> {
    let (extension_start, ctx) = (ptr::null_mut(), frame.ctx);
    let check = |status: Option<*mut XLA_FFI_Error>| match status {
        Some(error) if error.is_null() => Ok(()),
        Some(error) => Err(Failure::Xla(error)),
        None => Err(Error::Runtime("this XLA lacks a function of its FFI".into()).into()),
    };
    // SAFETY: XLA accepted our version, so its table has these functions, and they take these.
    unsafe {
        let api = &*frame.api;
        let struct_size = size_of::<XLA_FFI_DeviceOrdinal_Get_Args>();
        let mut device =
            XLA_FFI_DeviceOrdinal_Get_Args { struct_size, extension_start, ctx, device_ordinal: 0 };
        check(api.XLA_FFI_DeviceOrdinal_Get.map(|get| get(&mut device)))?;
        let device_id = device.device_ordinal;
        if !is_cuda {
            let device_id = device_id.rem_euclid(ferrocute_sim::DEVICE_COUNT as i32);
            let cpu = DLDevice { device_type: DLDeviceType::kDLCPU, device_id };
            return Ok((cpu, Stream::from_raw(ptr::null_mut())));
        }
        let (struct_size, stream) = (size_of::<XLA_FFI_Stream_Get_Args>(), ptr::null_mut());
        let mut asked = XLA_FFI_Stream_Get_Args { struct_size, extension_start, ctx, stream };
        check(api.XLA_FFI_Stream_Get.map(|get| get(&mut asked)))?;
        let gpu = DLDevice { device_type: DLDeviceType::kDLCUDA, device_id };
        Ok((gpu, Stream::from_raw(asked.stream)))
    }
}

/// # Safety
/// The table must be XLA's.
#[cold]
unsafe fn report(api: &XLA_FFI_Api, error: &Error) -> *mut XLA_FFI_Error {
    let errc = match error {
        Error::Type(_) | Error::Value(_) => XLA_FFI_Error_Code::XLA_FFI_Error_Code_INVALID_ARGUMENT,
        _ => XLA_FFI_Error_Code::XLA_FFI_Error_Code_INTERNAL,
    };
    let message = CString::new(error.to_string().replace('\0', " ")).unwrap_or_default();
    let mut arguments = XLA_FFI_Error_Create_Args {
        struct_size: size_of::<XLA_FFI_Error_Create_Args>(),
        extension_start: ptr::null_mut(),
        message: message.as_ptr(),
        errc,
    };
    let create = api.XLA_FFI_Error_Create.expect("every version of the FFI can make an error");
    // SAFETY: XLA copies the message.
    unsafe { create(&mut arguments) }
}
